"""Runs clang-tidy once on each C++ file, or group of files, of a build.

It cannot parse nvcc's commands, so .cu files are left out.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# omp.h is among g++'s own headers, and gives an attribute arguments that clang does not know.
GCC_HEADERS = subprocess.check_output(["c++", "-print-file-name=include"], text=True).strip()
OPENMP = ["-idirafter", GCC_HEADERS, "-D__malloc__(...)=__malloc__"]


def tidy(entry: dict[str, str]) -> bool:
    flags = [word for word in shlex.split(entry["command"]) if word.startswith(("-I", "-isystem", "-D", "-std"))]
    done = subprocess.run(
        ["clang-tidy", "--quiet", entry["file"], "--", *flags, *OPENMP],
        cwd=entry["directory"],
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stdout, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    entries = json.loads((Path(sys.argv[1]) / "compile_commands.json").read_text())
    ours = {
        entry["file"]: entry
        for entry in reversed(entries)
        if re.fullmatch(r"(\.\./.*|.*-unity\d+)\.cpp", entry["file"])
    }
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(tidy, ours.values()))) else 1


if __name__ == "__main__":
    sys.exit(main())
