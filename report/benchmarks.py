"""Runs one of a build's Google Benchmark programs."""

import json
import os
import re
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from .results import Row, Rows


def names_in(program: Path, pattern: str = ".", env: dict[str, str] | None = None) -> list[str]:
    """Of the benchmarks that run on this machine, in their order."""
    command = [str(program), f"--benchmark_filter={pattern}", "--benchmark_list_tests"]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{program.name}: {done.stderr.strip()[-300:]}")
    return [line.split("/iterations:")[0] for line in done.stdout.splitlines()]


def exactly(names: list[str]) -> str:
    """A filter for these benchmarks, in POSIX's syntax."""
    return "^(" + "|".join(re.sub(r"[][\\.*+?^$(){}|]", r"\\\g<0>", name) for name in names) + ")/iterations:"


def run(program: Path, pattern: str = ".", env: dict[str, str] | None = None) -> tuple[Rows, Row]:
    """The median and spread of each benchmark's repetitions, and what the program says of the machine."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out.json"
        command = [str(program), f"--benchmark_filter={pattern}", f"--benchmark_out={out}"]
        done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, check=False)
        if not out.exists() or not out.read_text().rstrip().endswith("}"):
            raise RuntimeError(f"{program.name}: {done.stderr.strip()[-300:]}")
        raw = json.loads(out.read_text())
    repetitions = defaultdict(list)
    for one in raw["benchmarks"]:
        if one["run_type"] == "iteration":
            repetitions[one["name"].split("/iterations:")[0]].append(one)
    return {name: summary_of(runs) for name, runs in repetitions.items()}, raw["context"]


def spread_of(times: list[float]) -> float:
    return (max(times) - min(times)) / statistics.median(times)


def summary_of(runs: list[Any]) -> Row:
    if errors := [one["error_message"] for one in runs if one.get("error_occurred")]:
        return {"error": errors[0]}
    times = [one["real_time"] for one in runs]
    row: Row = {"us": statistics.median(times), "spread": spread_of(times)}
    for counter in ("step_us", "FLOP/s", "bytes/s", "calls_a_step", "blocks", "block_threads", "passed_over"):
        if counter in runs[0]:
            row[counter] = statistics.median(one[counter] for one in runs)
    if any(one.get("label") for one in runs):
        row["extrapolated"] = True
    return row
