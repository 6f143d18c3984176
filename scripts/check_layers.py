"""Holds the direction of includes: a folder uses only what stands below it. docs/architecture.md has the picture."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

VERSIONS = ["v1_cpu_sequential", "v2_naive_gpu", "v3_tiled_batched", "v4_fused_streams"]
V4 = "v4_fused_streams/"
OVER_TILES = tuple(V4 + folder for folder in ("persistent/", "exchange/", "conv/resident/", "conv/band/"))

# From the bottom up. Folders on one level do not use each other. A file belongs to the longest that it starts with.
LEVELS = [
    ["common/", "library/include/"],
    ["common/data/"],
    ["common/model/"],
    ["common/train/"],
    ["common/formats/"],
    ["common/cuda/", "common/validation/"],
    ["common/workflow/"],
    [V4 + "tiles/"],
    [V4 + "exchange/", V4 + "gemm/"],
    [V4 + "conv/band/", V4 + "conv/patch/", V4 + "conv/resident/"],
    [V4 + "backends/", V4 + "layers/"],
    [V4 + "network/"],
    [V4 + "persistent/"],
    [V4 + "persistent/cnn/", V4 + "persistent/mlp_cluster/", V4 + "persistent/mlp_grid/"],
    [V4 + "engines/"],
    [version + "/" for version in VERSIONS],
    ["v1_cpu_sequential/parallel/", "v1_cpu_sequential/sequential/"],
    ["library/"],
    ["app/", "bench/", "examples/", "exercises/", "python/", "tests/"],
]
LEVEL_OF = {folder: level for level, folders in enumerate(LEVELS) for folder in folders}


def folder_of(path: str) -> str:
    return max((folder for folder in LEVEL_OF if path.startswith(folder)), key=len, default="")


def may_include(source: str, header: str) -> bool:
    own, other = folder_of(source), folder_of(header)
    top, other_top = source.split("/")[0], header.split("/")[0]
    if top == "python":
        return other in ("python/", "library/include/") or header == "common/workflow/recipe_options.hpp"
    if top in VERSIONS and other_top == "app":
        return source == f"{top}/main.cpp"
    if top in VERSIONS and other_top in VERSIONS and top != other_top:
        return False
    return bool(own and other) and (own == other or LEVEL_OF[other] < LEVEL_OF[own])


def faults_in(source: str, text: str) -> Iterator[str]:
    for number, line in enumerate(text.splitlines(), 1):
        include = re.match(r'\s*#\s*include\s*["<]([^">]+)[">]', line)
        if include:
            header = include[1].replace("nnladder/", "library/include/nnladder/", 1)
            if (folder_of(header) or ".." in header) and (".." in header or not may_include(source, header)):
                yield f"{source}:{number}: may not include {include[1]}"
        elif source.startswith(OVER_TILES) and re.search(r"lane|__shfl|__ballot|__any_sync|ldmatrix<", line):
            yield f"{source}:{number}: works with lanes; only tiles/ may"
        elif source.startswith(("common/", "library/")):
            code = line.split("//")[0]
            if re.search(r'"[^"]*(?<![\w-])--[a-z][^"]*"', code):
                yield f"{source}:{number}: spells a flag; name it with setting()"
            if re.search(r"\b(fmt::print|printf|std::(cout|cerr)|stdout|stderr)\b", code):
                yield f"{source}:{number}: prints; only app/ may"


def main() -> int:
    faults = [fault for path in sys.argv[1:] for fault in faults_in(path, Path(path).read_text(encoding="utf-8"))]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
