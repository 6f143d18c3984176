"""Checks an exercise on the CPU emulator, and then, if there is a GPU, checks and times it there.

./run exercise                 lists the exercises
./run exercise 2               checks exercises/02_tiles.cu
./run exercise 2 --solution    checks its solution
./run exercise 2 mine.cu       checks another file
"""

import argparse
import json
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
EXERCISES = {int(path.name[:2]): path for path in sorted(FOLDER.glob("[0-9][0-9]_*.cu"))}
NO_GPU = 77
PATIENCE = 60  # seconds


class Rejected(Exception):
    """The answer is not right yet, for the reason given."""


def build(recipe: Path, **files: Path) -> None:
    """Runs one of the commands that Meson wrote down, on these files."""
    places = {f"%{name}%": str(path) for name, path in files.items()}
    command = [places.get(word, word) for word in json.loads(recipe.read_text())]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode != 0:
        raise Rejected(
            f"{done.stdout}\nIt does not compile. exercises/README.md lists the CUDA that an answer may use."
        )


def line_of(program: Path, address: int) -> str:
    place = subprocess.check_output(["addr2line", "--basenames", "-e", program, hex(address)], text=True)
    return re.sub(r" \(discriminator \d+\)", "", place.strip())


def verdict_of(program: Path, *arguments: int) -> str | None:
    """What the checker says of an answer that passes, or None if it needs a GPU that is not there."""
    try:
        done = subprocess.run(
            [program, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE, check=False
        )
    except subprocess.TimeoutExpired:
        raise Rejected(f"It was still running after {PATIENCE} seconds. Look for a loop that never ends.") from None
    if done.returncode == NO_GPU:
        return None
    said = re.sub(r"<code (\d+)>", lambda found: line_of(program, int(found[1])), done.stdout + done.stderr).strip()
    crashes: dict[int, str] = {
        signal.SIGSEGV: "It crashed, on a pointer or an index that is far outside every array.",
        signal.SIGFPE: "It crashed, on an integer division by zero.",
    }
    if done.returncode < 0:
        ending = signal.Signals(-done.returncode)
        raise Rejected(f"{said}\n{crashes.get(ending, f'It was stopped by {ending.name}.')}".strip())
    if done.returncode != 0:
        raise Rejected(said)
    return said


def check(number: int, answer: Path, recipes: Path, side: int | None) -> None:
    """With no `side` to time it at, the GPU is left out."""
    with tempfile.TemporaryDirectory() as folder:
        traced, program = Path(folder) / "answer.o", Path(folder) / "answer"
        build(recipes / "trace.json", input=answer, output=traced)
        build(recipes / "on_emulator.json", input=traced, output=program)
        print(verdict_of(program, number), flush=True)
        timing = None
        if side is not None and json.loads((recipes / "on_gpu.json").read_text()):
            build(recipes / "on_gpu.json", input=answer, output=program)
            timing = verdict_of(program, number, side)
        print(timing or "It ran on the CPU emulator alone, so it was not timed.")


def main() -> int:
    parser = argparse.ArgumentParser(
        "./run exercise", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("number", nargs="?", type=int, choices=EXERCISES, metavar="NUMBER")
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE")
    parser.add_argument("--solution", action="store_true", help="check the solution that is included")
    parser.add_argument("--no-gpu", action="store_true", help="use the CPU emulator alone")
    parser.add_argument("--side", type=int, default=2048, help="m, n and k of the GEMM that is timed (2048)")
    parser.add_argument("--recipes", type=Path, default=FOLDER.parent / "build/exercises", help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    if args.number is None:
        titles = {path: path.read_text().splitlines()[0].removeprefix("// ") for path in EXERCISES.values()}
        sys.stdout.write("".join(f"{title:<50} exercises/{path.name}\n" for path, title in titles.items()))
        return 0
    if args.file and args.solution:
        parser.error("give a file or --solution, and not both")
    if args.side % 32 != 0 or not 32 <= args.side <= 4096:
        parser.error("--side takes a multiple of 32, up to 4096")
    handout = EXERCISES[args.number]
    answer = args.file or (FOLDER / "solutions" / handout.name if args.solution else handout)
    if not answer.is_file():
        parser.error(f"there is no file {answer}")
    try:
        check(args.number, answer.resolve(), args.recipes, None if args.no_gpu else args.side)
    except Rejected as reason:
        print(f"{reason}\nExercise {args.number} is not solved yet. The file is {answer}.")
        return 1
    print(f"Exercise {args.number} is solved.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
