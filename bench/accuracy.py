#!/usr/bin/env python3
"""Trains one job on many seeds, and prints the mean test accuracy and the median training time as JSON.

accuracy.py build/nnladder [--seeds 10] [--jobs 1] [train's flags]
"""

import argparse
import json
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once; with more than one, ignore the time")
    args, flags = parser.parse_known_args()

    def train(seed: int) -> Any:
        return json.loads(subprocess.check_output([args.program, "train", *flags, "--seed", str(seed), "--json"]))

    with ThreadPoolExecutor(args.jobs) as pool:
        runs = list(pool.map(train, range(args.seeds)))
    accuracies = [run["test"]["accuracy"] for run in runs]
    row = {"flags": " ".join(flags), "stage": runs[0]["stage"], "precision": runs[0]["precision"]}
    row |= {"accuracy": round(statistics.mean(accuracies), 5), "deviation": round(statistics.pstdev(accuracies), 5)}
    row["train_ms"] = round(1e3 * statistics.median(run["seconds"]["train"] for run in runs), 2)
    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
