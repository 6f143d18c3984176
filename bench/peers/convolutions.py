#!/usr/bin/env python3
"""Times single convolutions in cuDNN, through PyTorch with its autotuner: BF16, channels-last, in a CUDA graph.

They have no bias, activation or update. A shape is BATCHxSIDExINPUTSxOUTPUTSkKERNEL, as in convolutions.cu.

    convolutions.py SHAPE...
"""

import json
import re
import statistics
import sys
from collections.abc import Callable

import torch

CALLS = 10


def microseconds(call: Callable[[], object]) -> float:
    call()  # tunes
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS):
            call()
    times = []
    for _ in range(5):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1e3 * float(start.elapsed_time(end)) / CALLS)
    return statistics.median(times)


def directions(shape: str) -> dict[str, Callable[[], object]]:
    batch, side, inputs, outputs, kernel = map(int, re.split("[xk]", shape))
    x, w, dy = (
        torch.randn(size, device="cuda", dtype=torch.bfloat16).contiguous(memory_format=torch.channels_last)
        for size in ((batch, inputs, side, side), (outputs, inputs, kernel, kernel), (batch, outputs, side, side))
    )

    def backward(wanted: list[bool]) -> object:
        ones, padding = [1, 1], [kernel // 2] * 2
        return torch.ops.aten.convolution_backward(dy, x, w, None, ones, padding, ones, False, [0, 0], 1, wanted)

    return {
        "forward": lambda: torch.nn.functional.conv2d(x, w, padding=kernel // 2),
        "input_gradient": lambda: backward([True, False, False]),
        "weight_gradient": lambda: backward([False, True, False]),
    }


def main() -> None:
    torch.backends.cudnn.benchmark = True
    for shape in sys.argv[1:]:
        for name, call in directions(shape).items():
            row = {"name": f"{shape}/{name}", "us": microseconds(call), "version": torch.backends.cudnn.version()}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
