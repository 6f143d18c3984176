#!/usr/bin/env python3
"""Collects Nsight Compute's counters for the training steps that bench/steps takes, and prints a JSON object for each.

counters.py build/bench/steps
"""

import argparse
import csv
import json
import re
import subprocess
from collections import defaultdict

METRICS = {
    "conflicts_load": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "conflicts_store": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
    "shared_loads": "smsp__inst_executed_op_shared_ld.sum",
    "sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "dram_bytes": "dram__bytes.sum",
}
Kernel = tuple[str, dict[str, float]]


def steps_in(output: str) -> list[list[Kernel]]:
    """Each step's kernels, from its gather to the one before its scores are added up."""
    launches: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        launches[row["ID"], row["Kernel Name"]][row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
    kernels = [
        (name, {key: values[metric] for key, metric in METRICS.items()}) for (_, name), values in launches.items()
    ]
    firsts, ends = ([i for i, (name, _) in enumerate(kernels) if word in name] for word in ("gather", "add_scores"))
    return [kernels[first:end] for first, end in zip(firsts, ends, strict=True)]


def summary_of(kernels: list[Kernel]) -> dict[str, float]:
    totals = {key: sum(values[key] for _, values in kernels) for key in METRICS}
    gemms = [values for name, values in kernels if "gemm" in name]
    return {
        "launches": len(kernels),
        "bank_conflicts": totals["conflicts_load"] + totals["conflicts_store"],
        "shared_loads": totals["shared_loads"],
        "dram_bytes": totals["dram_bytes"],
        "requests": totals["requests"],
        "worst_sectors_a_request": max(one["sectors"] / max(one["requests"], 1) for one in gemms),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program")
    ncu = ["ncu", "--csv", "--clock-control", "none", "--metrics", ",".join(METRICS.values())]
    output = subprocess.check_output([*ncu, parser.parse_args().program], text=True)
    names = re.findall(r"^[\w-]+:\d+/v\d\.\w+$", output, re.MULTILINE)
    for name, kernels in zip(names, steps_in(output), strict=True):
        print(json.dumps({"step": name} | summary_of(kernels)))


if __name__ == "__main__":
    main()
