"""Tells meson.build how to compile for the cards: asks nvcc what it can do, and nvidia-smi what is there.

    cuda_plan.py NVCC TARGET...     the targets of the gpu_arch option

Each line of the answer is a kind and a value. After an `obstacle`, the GPU stages cannot be built.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

OLDEST_CARD = 70  # for __grid_constant__
DRIVERS = [525, 580]  # the oldest for CUDA 12, and for 13
WITHOUT_CARDS = [75, 80, 90, 100, 120]  # Turing, Ampere and Ada, Hopper, and both kinds of Blackwell
WITH_OWN_INSTRUCTIONS = [90, 100, 103]  # see common/cuda/target.cuh

Line = tuple[str, str]


class Obstacle(Exception):
    pass


def run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def dotted(capability: int) -> str:
    return f"{capability // 10}.{capability % 10}"


def ask_cards(question: str) -> str:
    try:
        return run("nvidia-smi", f"--query-gpu={question}", "--format=csv,noheader").stdout
    except FileNotFoundError:
        return ""


def cards_present() -> list[int]:
    found = re.findall(r"^(\d+)\.(\d)$", ask_cards("compute_cap"), re.MULTILINE)
    return sorted({int(major + minor) for major, minor in found})


class Nvcc:
    def __init__(self, path: str) -> None:
        release = re.search(r"release (\d+)\.(\d+)", run(path, "--version").stdout)
        if not release or int(release[1]) < 12:
            raise Obstacle(
                f"the GPU stages need CUDA 12 or later, and {path} is {release[0] if release else 'not nvcc'}"
            )
        self.version = (int(release[1]), int(release[2]))
        self.name = f"nvcc {release[1]}.{release[2]}"
        self.known = sorted(map(int, re.findall(r"compute_(\d+)\b", run(path, "--list-gpu-arch").stdout)))
        with tempfile.NamedTemporaryFile(suffix=".cu") as empty:
            self.refuse_unless_it_compiles(run(path, "--ptx", "-o", os.devnull, empty.name))
            self.settings = run(path, "--dryrun", "-c", empty.name).stderr
        # NVIDIA's forward compatibility package, which its containers have, brings a driver library of its own.
        self.oldest_driver = (
            0 if (Path(path).resolve().parents[1] / "compat").is_dir() else DRIVERS[self.version[0] > 12]
        )

    def refuse_unless_it_compiles(self, done: subprocess.CompletedProcess[str]) -> None:
        if done.returncode == 0:
            return
        if complaint := re.search(r"unsupported (GNU|clang) version![^!\n]*", done.stderr):
            raise Obstacle(
                f"{self.name} rejects the host's g++ ({complaint[0]}); install an older one and name it, "
                "as in NVCC_PREPEND_FLAGS=-ccbin=g++-12, or a newer CUDA"
            )
        if "exception specification is incompatible" in done.stderr:
            raise Obstacle(
                f"{self.name} clashes with this system's glibc in <math.h>; CUDA 13.2 and later do not, "
                "and neither does conda's CUDA 12, which brings its own"
            )
        raise Obstacle(f"{self.name} cannot compile an empty file: {' '.join(done.stderr.split())[:300]}")

    def folders(self, setting: str, flag: str) -> list[Path]:
        """Where nvcc itself looks, which is right however the toolkit was installed."""
        words = shlex.split(" ".join(re.findall(rf"^#\$ {setting}=(.*)", self.settings, re.MULTILINE)))
        folders = [Path(word.removeprefix(flag)).resolve() for word in words if word.startswith(flag)]
        return [folder for folder in folders if folder.name != "stubs" and folder != Path("/usr/include")]


def gencode(instructions: str, *codes: str) -> Line:
    return "flag", f"-gencode=arch=compute_{instructions},code=[{','.join(codes)}]"


def for_card(nvcc: Nvcc, card: int) -> Iterator[Line]:
    oldest = max(OLDEST_CARD, nvcc.known[0])
    if card < oldest:
        remedy = "; CUDA 12 would do" if card >= OLDEST_CARD else ""
        yield (
            "warning",
            f"skipping compute capability {dotted(card)}: {nvcc.name} gives code from {dotted(oldest)} on{remedy}",
        )
        return
    yield "target", str(card)
    if card not in nvcc.known:
        nearest = max(known for known in nvcc.known if known < card)
        yield (
            "warning",
            f"{nvcc.name} does not know compute capability {dotted(card)}: "
            f"the driver will compile PTX for {dotted(nearest)} on the first run",
        )
        yield gencode(str(nearest), f"compute_{nearest}")
    elif card == 90 and nvcc.version < (12, 1):
        yield "warning", "Hopper's own kernels need CUDA 12.1 or later: it will run those of Ada"
        yield gencode("89", "sm_90", "compute_89")
    elif card in WITH_OWN_INSTRUCTIONS:
        yield gencode(f"{card}a", f"sm_{card}a")
    else:
        yield gencode(str(card), f"sm_{card}", f"compute_{card}")  # the PTX lets any later card run it


def for_target(nvcc: Nvcc, target: str) -> Iterator[Line]:
    if re.fullmatch(r"\d+\.?\d", target):
        yield from for_card(nvcc, int(target.replace(".", "")))
    elif (pair := re.fullmatch(r"(\d+):(\d+)", target)) and int(pair[1]) <= int(pair[2]):
        yield "target", target
        yield gencode(pair[1], f"sm_{pair[2]}")
    else:
        sys.exit(f"gpu_arch takes auto, compute capabilities such as 86, or 75:90; not '{target}'")


def plan(path: str, targets: list[str]) -> Iterator[Line]:
    nvcc = Nvcc(path)
    if targets == ["auto"]:
        driver = re.match(r"(\d+)\.[\d.]+", ask_cards("driver_version"))
        if driver and int(driver[1]) < nvcc.oldest_driver:
            raise Obstacle(f"{nvcc.name} needs driver {nvcc.oldest_driver} or later, and this machine has {driver[0]}")
        targets = [str(card) for card in cards_present() or [card for card in WITHOUT_CARDS if card in nvcc.known]]
    lines = list(dict.fromkeys(line for target in targets for line in for_target(nvcc, target)))
    if not any(kind == "flag" for kind, _ in lines):
        raise Obstacle(", and ".join(text for _, text in lines) or "gpu_arch is empty")
    yield from lines
    yield from (("include", str(folder)) for folder in nvcc.folders("INCLUDES", "-I"))
    yield from (("library", str(folder)) for folder in nvcc.folders("LIBRARIES", "-L"))


def main() -> None:
    try:
        for kind, value in plan(sys.argv[1], sys.argv[2:]):
            print(kind, value)
    except Obstacle as obstacle:
        print("obstacle", obstacle)


if __name__ == "__main__":
    main()
