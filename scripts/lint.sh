#!/usr/bin/env bash
# The static checks. `./run lint` installs the tools and calls this.
set -euo pipefail
cd "$(dirname "$0")/.."

sources() { git ls-files --cached --others --exclude-standard -- "$@"; }
cpp_sources() { sources '*.cpp' '*.hpp' '*.cu' '*.cuh' '*.h'; }

cpp_sources | xargs clang-format --dry-run --Werror
cpp_sources | xargs python3 scripts/check_layers.py
ruff format --check .
ruff check .
sources '*.py' ':!tests' | xargs mypy
python3 scripts/tidy.py build
echo "lint: clean"
