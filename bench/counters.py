#!/usr/bin/env python3
"""Collects Nsight Compute's counters for one training step of each stage, and prints one JSON object a stage.

counters.py build/nnladder [--model mlp-wide]
"""

import argparse
import csv
import json
import subprocess
from collections import defaultdict

METRICS = {
    "conflicts_load": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "conflicts_store": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
    "sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l2_bytes": "lts__t_bytes.sum",
    "dram_bytes": "dram__bytes.sum",
    "nanoseconds": "gpu__time_duration.sum",
}
STAGES = "v3.batched,v3.tiled,v3.padded,v3.transposed,v3.vectorized,v4.fused"


def first_step(program: str, stage: str, model: str, batch: int) -> list[tuple[str, dict[str, float]]]:
    """Each kernel from the first batch's gather to the end of its step."""
    ncu = ["ncu", "--csv", "--clock-control", "none", "--launch-count", "34", "--metrics", ",".join(METRICS.values())]
    job = ["--stage", stage, "--precision", "fp32", "--model", model, "--batch", str(batch), "--limit", str(batch)]
    output = subprocess.check_output([*ncu, program, "train", *job, "--epochs", "1", "--momentum", "0"], text=True)
    launches: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        launches[row["ID"], row["Kernel Name"]][row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
    kernels = [
        (name, {key: values[metric] for key, metric in METRICS.items()}) for (_, name), values in launches.items()
    ]
    first, end = (next(i for i, (name, _) in enumerate(kernels) if word in name) for word in ("gather", "add_scores"))
    return kernels[first:end]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--model", default="mlp-wide")
    parser.add_argument("--batch", type=int, default=2048)
    parser.add_argument("--stages", default=STAGES)
    args = parser.parse_args()
    for stage in args.stages.split(","):
        kernels = first_step(args.program, stage, args.model, args.batch)
        totals = {key: sum(values[key] for _, values in kernels) for key in METRICS}
        gemms = [values for name, values in kernels if "gemm" in name]
        row = {
            "stage": stage,
            "launches": len(kernels),
            "bank_conflicts": totals["conflicts_load"] + totals["conflicts_store"],
            "l2_bytes": totals["l2_bytes"],
            "dram_bytes": totals["dram_bytes"],
            "requests": totals["requests"],
            "worst_sectors_a_request": max(one["sectors"] / max(one["requests"], 1) for one in gemms),
            "product_microseconds": [round(one["nanoseconds"] / 1e3) for one in gemms],
        }
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
