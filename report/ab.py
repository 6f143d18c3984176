"""Times this tree against a commit, in turns on one card.

./run ab HEAD~3                         the ten workloads, each on the stage that `auto` takes
./run ab main cnn:256 mlp:128/v4.fused  these alone, the second on that stage
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from . import benchmarks
from .results import ROOT, TEXTBOOK, WORKLOADS, Rows
from .text import duration, table

TOP_STAGES = ["v1.openmp", "v4.graph", "v4.onchip"]
PROGRAM = "bench/epochs"

Times = dict[str, list[float]]  # for each benchmark, a step's microseconds in each turn


def built(ref: str) -> Path:
    """The commit's benchmark, as its own scripts build it. The tree is kept, in build-ab/."""
    found = ["git", "rev-parse", "--short", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"]
    commit = subprocess.run(found, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False).stdout.strip()
    if not commit:
        raise RuntimeError(f"git knows no commit '{ref}' here")
    tree = ROOT / "build-ab" / commit
    if not (tree / "build" / PROGRAM).exists():
        tree.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=tree, input=archive, check=True)
        script = f"root=$PWD build=$PWD/build; source scripts/setup.sh; prepare with-tests; compile {PROGRAM}"
        subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=tree, check=True)
    return tree / "build" / PROGRAM


def candidates(names: list[str], work: str) -> list[str]:
    """Its benchmarks at each stage's default precision, which is listed first. The last is the highest stage."""
    workload, _, stage = work.partition("/")
    stages = [stage] if stage else TOP_STAGES
    found = [[name for name in names if name.startswith(f"epoch/{workload}/{one}/")][:1] for one in stages]
    on_gpu = [name for one in found[1:] for name in one]
    if not (chosen := on_gpu or found[0]):
        known = ", ".join(dict.fromkeys(name.split("/")[1] for name in names if name.startswith("epoch/")))
        raise RuntimeError(f"no benchmark for '{work}' runs here; the workloads are {known}")
    return chosen


class Side:
    """One build. Its first turn also finds out which stage `auto` takes."""

    def __init__(self, program: Path, works: list[str]) -> None:
        self.program = program
        names = benchmarks.names_in(program)
        self.names = {work: candidates(names, work) for work in works}
        self.times: Times = {work: [] for work in works}
        self.device = "the CPU"

    def take_turn(self) -> None:
        wanted = [name for names in self.names.values() for name in names]
        rows, context = benchmarks.run(self.program, benchmarks.exactly(wanted))
        self.device = context.get("card", self.device)
        self.keep(rows)

    def keep(self, rows: Rows) -> None:
        for work, names in self.names.items():
            if errors := [f"{name}: {rows[name]['error']}" for name in names if "error" in rows[name]]:
                raise RuntimeError(f"{self.program}: {errors[0]}")
            names[:] = ([name for name in names if "passed_over" not in rows[name]] or names)[-1:]
            self.times[work].append(rows[names[0]]["step_us"])

    def stage(self, work: str) -> str:
        return " ".join(self.names[work][0].split("/")[2:])


def change(ratio: float) -> str:
    return f"{100 * (ratio - 1):+.1f}%"


def comparison(ref: str, theirs: Side, ours: Side) -> str:
    def cell(times: list[float]) -> str:
        return f"{duration(statistics.median(times))} ({100 * benchmarks.spread_of(times):.1f}%)"

    ratios = {work: statistics.median(ours.times[work]) / statistics.median(theirs.times[work]) for work in ours.times}
    rows = []
    for work, ratio in ratios.items():
        stage = " to ".join(dict.fromkeys(side.stage(work) for side in (theirs, ours)))
        rows.append([work, stage, cell(theirs.times[work]), cell(ours.times[work]), change(ratio)])
    rows.append(["Geometric mean", "", "", "", change(statistics.geometric_mean(ratios.values()))])
    return table(["Workload", "Stage", f"{ref} (spread)", "This tree (spread)", "Time of a step"], rows, 2)


def main() -> int:
    parser = argparse.ArgumentParser("./run ab", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ref", metavar="REF", help="a commit, branch or tag")
    parser.add_argument("works", nargs="*", metavar="WORK", default=WORKLOADS + TEXTBOOK, help="MODEL:BATCH[/STAGE]")
    parser.add_argument("--turns", type=int, default=2, help="for each side (2)")
    parser.add_argument("--build", type=Path, default=Path("build"), help="Meson's build folder")
    args = parser.parse_args()
    if args.turns < 2:
        parser.error("a spread takes at least 2 turns")
    try:
        ours = Side(args.build / PROGRAM, args.works)
        theirs = Side(built(args.ref), args.works)
        for turn in range(args.turns):  # each goes first in turn, so that a card that warms up favours neither
            for side in (theirs, ours) if turn % 2 == 0 else (ours, theirs):
                side.take_turn()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        print(f"ab: {error}", file=sys.stderr)
        return 1
    print(f"On {ours.device}, the median of {args.turns} turns.\n\n{comparison(args.ref, theirs, ours)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
