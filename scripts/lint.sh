#!/usr/bin/env bash
# The static checks. `./run lint` installs the tools and calls this.
set -euo pipefail
cd "$(dirname "$0")/.."

sources() { git ls-files --cached --others --exclude-standard -- "$@"; }

sources '*.cpp' '*.hpp' '*.cu' '*.cuh' '*.h' | xargs clang-format --dry-run --Werror
ruff format --check .
ruff check .
sources '*.py' ':!tests' | xargs mypy
python3 scripts/tidy.py build
echo "lint: clean"
