"""Measures this machine into report/measured/NAME, and writes its report there.

./run report                    every part
./run report epochs peers       only these; the others stay as they were last measured
./run report --stage v4.graph   only that stage's benchmarks
./run report render --name NAME no measuring: the pages from rows measured before
"""

import argparse
import re
import sys
from pathlib import Path

from . import measure, pages
from .results import MEASURED, PUBLISHED, ROOT, Results


def main() -> int:
    parser = argparse.ArgumentParser("./run report", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*measure.PARTS, "render"]))
    parser.add_argument("--name", default="local", help="the folder under report/measured (local, which git ignores)")
    parser.add_argument("--stage", default="", help="only its rows, in " + ", ".join(measure.BY_STAGE))
    parser.add_argument("--build", type=Path, default=Path("build"), help="Meson's build folder")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has PyTorch or JAX")
    parser.add_argument("--all-peers", action="store_true", help="also the peers' slower settings")
    parser.add_argument("--cifar", type=Path, metavar="FOLDER", help="CIFAR-10, for `cifar`, `resnet` and `airbench`")
    parser.add_argument("--fashion", type=Path, metavar="FOLDER", help="Fashion-MNIST's files, for the last two")
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in [*measure.PARTS, "render"]]:
        parser.error(f"unknown part '{unknown[0]}'; there are {', '.join(measure.PARTS)} and render")
    if not re.fullmatch(r"\w[\w.-]*", args.name):
        parser.error("--name takes letters, digits, dots and dashes")

    possible = measure.BY_STAGE if args.stage else measure.PARTS
    if whole := [part for part in args.parts if part not in [*possible, "render"]]:
        parser.error(f"'{whole[0]}' is only measured whole; --stage goes with {', '.join(possible)}")

    failed = []
    if parts := [part for part in args.parts or possible if part != "render"]:
        if args.name != "local" and (changed := measure.uncommitted_code()):
            parser.error(
                f"rows under a name must belong to a commit, but {changed[0]} has changed: commit, or leave out --name"
            )
        machine = measure.Machine(args.build.resolve(), args.python, args.all_peers, args.cifar, args.fashion)
        if args.stage not in ["", *machine.stages]:
            parser.error(f"unknown stage '{args.stage}'; there are {', '.join(machine.stages)}")
        machine.stage = args.stage
        earlier = Results(args.name).machine
        if earlier and args.name != "local" and earlier.get("card") != machine.card():
            parser.error(f"the rows under '{args.name}' are from {earlier.get('card', 'a CPU')}: give another --name")
        failed = [part for part in parts if not measure.record(machine, part, MEASURED / args.name)]
    results = Results(args.name)
    if not results.parts:
        parser.error(f"nothing is measured under the name '{args.name}'")

    from . import diagrams, figures  # only these need matplotlib

    figures.draw_all(results)
    if results.name == PUBLISHED:
        diagrams.draw_all()
    rendered = pages.rendered(results)
    for path, text in rendered.items():
        path.write_text(text, encoding="utf-8")
    written = "the study" if results.name == PUBLISHED else next(iter(rendered)).relative_to(ROOT)
    print(f"report: wrote {written}", file=sys.stderr)
    if failed:
        print(f"report: these parts failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


sys.exit(main())
