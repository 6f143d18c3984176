# shellcheck shell=bash
# Finding the GPU and a compiler for it. Part of setup.sh.

# A line for each card, or nothing if there is no working driver.
ask_cards() {
  local answer
  if answer=$(nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null); then echo "$answer"; fi
}

nvcc_major() { nvcc --version 2>/dev/null | sed -n 's/.*release \([0-9]*\)\..*/\1/p'; }

# NVIDIA's packages on PyPI hold nvcc from CUDA 13 on. They have lib/ where nvcc looks for lib64/.
use_own_toolkit() {
  local toolkit
  for toolkit in "$venv"/lib/python*/site-packages/nvidia/cu13; do
    [[ -x $toolkit/bin/nvcc ]] || return 1
    [[ -e $toolkit/lib64 ]] || ln -s lib "$toolkit/lib64"
    export PATH=$toolkit/bin:$PATH
  done
}

# CUDA 13 needs driver 580 and a Turing card; CUDA 12 needs driver 525.
install_toolkit() {
  local driver newest
  driver=$(ask_cards driver_version | head -n 1)
  newest=$(ask_cards compute_cap | tr -d . | sort -n | tail -n 1)
  if ((${driver%%.*} < 525)); then
    say "the GPU needs NVIDIA's driver 580 or later, and has $driver: update it, and ./run will install the rest"
  elif ((${newest:-0} < 70)); then
    say "the GPU is too old: its compute capability is below 7.0"
  elif ((${driver%%.*} < 580 || newest < 75)); then
    say "the GPU needs nvcc 12, to go with this card and driver $driver. Install one of these, and run again:"
    say "  sudo apt install nvidia-cuda-toolkit              (Ubuntu 24.04)"
    say "  sudo apt install cuda-toolkit-12-6                (from NVIDIA's repository)"
    say "  conda install -c conda-forge cuda-nvcc=12.6"
    if ((newest >= 75)); then say "Or update the driver to 580 or later, and ./run will install nvcc by itself."; fi
  else
    say "installing NVIDIA's CUDA compiler into ${venv#"$root"/} (270 MB)"
    if ! { pip_install 'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.0.*' && use_own_toolkit; }; then
      say "that failed: to use the GPU, install CUDA 13, such as the package cuda-toolkit-13-0 from NVIDIA's repository"
    fi
  fi
}

# Leaves an nvcc on PATH if there is any way to. The user's own comes first.
find_toolkit() {
  local major
  export PATH=$PATH:${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}/bin:/usr/lib/wsl/lib
  major=$(nvcc_major || true)
  if ((${major:-0} >= 12)) || use_own_toolkit; then return; fi
  if [[ -n $(ask_cards driver_version) && ${MESON_OPTIONS:-} != *cuda=disabled* ]]; then install_toolkit; fi
}

# Meson's options for this machine. Without a GPU, only the tests have a use for the GPU stages, and one
# architecture is enough for them.
cuda_options() {
  if [[ -n $(ask_cards driver_version) ]]; then
    echo -Dcuda=auto -Dgpu_arch=auto
  elif [[ ${1:-} == with-tests || ${MESON_OPTIONS:-} == *gpu_arch* ]]; then
    echo -Dcuda=auto -Dgpu_arch=80
  else
    echo -Dcuda=disabled -Dgpu_arch=80
  fi
}
