# shellcheck shell=bash
# Finding the GPU and a compiler for it. Part of setup.sh.

# A line for each card, or nothing if there is no working driver.
ask_cards() {
  local answer
  if answer=$(nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null); then echo "$answer"; fi
}

# Whether this nvcc compiles here, for these cards and this driver. That takes a second, so a yes is kept.
suits_machine() {
  local kept=${build:-$venv}/.nvcc-suits key
  key="$1 $("$1" --version 2>&1) $(ask_cards driver_version) $(ask_cards compute_cap) ${NVCC_PREPEND_FLAGS:-}"
  if [[ $(cat "$kept" 2>/dev/null) == "$key" ]]; then return; fi
  [[ $("${python:-python3}" "$root/scripts/cuda_plan.py" "$1" auto) != obstacle* ]] || return 1
  mkdir -p "${kept%/*}" && echo "$key" >"$kept"
}

# Puts the first that suits at the front of PATH. The user's own come first. NVIDIA's packages on PyPI hold nvcc
# from CUDA 13 on, and have lib/ where nvcc looks for lib64/.
use_suitable_toolkit() {
  local nvcc own all
  mapfile -t all < <(type -ap nvcc; printf '%s\n' "$cuda_home"-*/bin/nvcc | sort -rV)
  for own in "$venv"/lib/python*/site-packages/nvidia/cu13; do
    [[ ! -d $own || -e $own/lib64 ]] || ln -s lib "$own/lib64"
    all+=("$own/bin/nvcc")
  done
  for nvcc in "${all[@]}"; do
    [[ -x $nvcc ]] && suits_machine "$nvcc" || continue
    [[ $nvcc == "$(command -v nvcc)" ]] || export PATH=${nvcc%/*}:$PATH
    return
  done
  return 1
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
    if printf '%s\n' "$(getconf GNU_LIBC_VERSION)" 'glibc 2.40' | sort -C -V; then # a later one clashes with CUDA 12
      say "  sudo apt install nvidia-cuda-toolkit              (Ubuntu 24.04)"
      say "  sudo apt install cuda-toolkit-12-6                (from NVIDIA's repository)"
    fi
    say "  conda install -c conda-forge cuda-nvcc=12.9 ${conda_packages[*]}"
    if ((newest >= 75)); then say "Or update the driver to 580 or later, and ./run will install nvcc by itself."; fi
  else
    say "installing NVIDIA's CUDA compiler into ${venv#"$root"/} (300 MB)"
    if ! pip_install 'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.2.*'; then
      say "that failed: to use the GPU, install CUDA 13.2 or later, such as the package cuda-toolkit-13-2 from NVIDIA's repository"
    fi
  fi
}

# Leaves an nvcc on PATH if there is any way to. Fails if there is a GPU, and none that suits it.
find_toolkit() {
  local cuda_home=${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}
  export PATH=$PATH:$cuda_home/bin:/usr/lib/wsl/lib
  if [[ -z $(ask_cards driver_version) || ${MESON_OPTIONS:-} == *cuda=disabled* ]]; then return; fi
  use_suitable_toolkit || { install_toolkit && use_suitable_toolkit; }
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
