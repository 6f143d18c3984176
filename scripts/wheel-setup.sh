#!/usr/bin/env bash
# Says what a wheel's build lacks, all at once, or else prints a PATH with the CUDA compiler on it.
#
#   wheel-setup.sh PYTHON SCRATCH_FOLDER MESON_OPTION...
#
# Given a driver but no nvcc, it installs NVIDIA's compiler into the scratch folder, as ./run does into .venv.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=scripts/setup.sh
source "$root/scripts/setup.sh"
python=$1 venv=$2/toolkit MESON_OPTIONS=${*:3}
say() { echo "nnladder: ${*//.\/run/pip}" >&2; }
apt_install() { say "please install $*" && false; }

mapfile -t missing < <(missing_programs; missing_libraries; has_python_headers "$python" || echo python3-dev)
if ((${#missing[@]} > 0)); then
  advise_conda && exit 1
  mapfile -t -O "${#missing[@]}" missing < <(missing_optional_libraries)
  say "building needs some system packages. On Debian or Ubuntu: sudo apt install ${missing[*]}"
  exit 1
fi

unset PYTHONPATH # with which pip hides every package from the build, another environment's pip included
if ! find_toolkit; then
  say "this machine has a GPU, and no compiler for it. To build for the CPU alone, give pip -Csetup-args=-Dcuda=disabled"
  exit 1
fi
echo "$PATH"
