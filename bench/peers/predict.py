#!/usr/bin/env python3
"""Times PyTorch from MNIST's test images, as bytes in ordinary host memory, to their labels there.

The model is warm, in BF16 on a GPU and channels-last. Prints one JSON object a measurement.

    predict.py DATA_DIR [--device cpu]
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from peers import read_split, torch_model


@torch.inference_mode()
def microseconds(model: str, images: np.ndarray, device: str) -> float:
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    net = torch_model(model, device).to(dtype).eval()
    seconds: list[float] = []
    while len(seconds) < 5 or sum(seconds[2:]) < 0.3:  # the first two tune and warm up
        start = time.perf_counter()
        net(torch.from_numpy(images).to(device).to(dtype) / 255).argmax(1).cpu()
        seconds.append(time.perf_counter() - start)
    return 1e6 * statistics.median(seconds[2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    images = (read_split(args.data, "t10k")[0] * 255).round().astype(np.uint8)
    for model in ("mlp", "cnn"):
        for rows in (len(images), 1):
            row = {"work": f"{model}:{rows}", "us": microseconds(model, images[:rows], args.device)}
            print(json.dumps(row | {"device": args.device}), flush=True)


if __name__ == "__main__":
    main()
