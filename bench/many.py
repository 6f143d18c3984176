"""Times a sweep of many small MLPs on one table, and prints a JSON row for each shape.

    python bench/many.py RUNS SHAPE... [--stage S]      a shape is its widths, from inputs to outputs: 64,128,128,2

The time holds the set-up, the scoring and the final fit. peers/vmap_table.py is the same job in JAX.
"""

import argparse
import json
import time
import warnings

import nnladder
import numpy as np

ROWS, HELD_OUT, BATCH, EPOCHS = 32768, 2048, 256, 20


def measure(runs: int, shape: str, stage: str) -> dict[str, object]:
    inputs, *hidden, outputs = map(int, shape.split(","))
    random = np.random.default_rng(0)
    x, y = random.standard_normal((ROWS + HELD_OUT, inputs), np.float32), random.integers(0, outputs, ROWS + HELD_OUT)
    layers = "".join(f"dense{width},relu," for width in hidden) + f"dense{outputs}"
    model = nnladder.Classifier(
        layers, optimizer="adamw", lr=1e-3, batch=BATCH, epochs=EPOCHS, validation=HELD_OUT, stage=stage
    )
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        found = nnladder.sweep(model, {}, x, y, seeds=runs)
        seconds.append(time.perf_counter() - began)
    microseconds = min(seconds) * 1e6 * BATCH / ROWS / EPOCHS / runs
    return {"runs": runs, "shape": shape, "stage": found.stage_, "us_per_run_and_step": round(microseconds, 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=int)
    parser.add_argument("shapes", nargs="+")
    parser.add_argument("--stage", default="auto")
    args = parser.parse_args()
    warnings.simplefilter("ignore", nnladder.Note)
    for shape in args.shapes:
        print(json.dumps(measure(args.runs, shape, args.stage)), flush=True)


if __name__ == "__main__":
    main()
