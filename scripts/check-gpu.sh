#!/usr/bin/env bash
# On a machine with a GPU: the whole suite, then the GPU tests under compute-sanitizer.
#
#   scripts/check-gpu.sh [sanitizer]     with `sanitizer`, only that, on what is already built
set -euo pipefail
cd "$(dirname "$0")/.."

[[ ${1:-} == sanitizer ]] || ./run test
if ! build/nnladder stages --json | grep -q '"stage":"v2.naive"[^}]*"runs_here":true'; then
  echo "check-gpu: the GPU stages do not run here; see \`./run stages\`" >&2
  exit 1
fi

# racecheck objects to some kernels of cuBLAS, so it is told to watch ours alone. The 16-bit ones, named nvjet,
# crash when it passes over them. There it watches all, and may report races that lie wholly within those.
racecheck_beside_nvjet() {
  local log
  log=$(compute-sanitizer --tool racecheck --print-limit 0 "$@" 2>&1) || { echo "$log" && return 1; }
  if grep '^=========' <<<"$log" | grep -vE '^=+ (COMPUTE-SANITIZER|RACECHECK SUMMARY.*)?$| access at nvjet_'; then return 1; fi
  echo "$(tail -n 1 <<<"$log"), none outside cuBLAS"
}

# The tools slow a launch a hundredfold, so each stage gets a short test, in a process of its own.
sanitize() {
  local log tool=(compute-sanitizer --tool "$1" --error-exitcode 1)
  case $1/$2 in
    racecheck/v4_cublas_bf16 | racecheck/v4_cublas_fp16) tool=(racecheck_beside_nvjet) ;;
    racecheck/*) tool+=(--kernel-name kns=nnladder) ;;
  esac
  if log=$("${tool[@]}" build/tests/ladder_test --gtest_filter="*/$3.*/$2_*" 2>&1); then
    echo "$*: $(tail -n 1 <<<"$log")"
  else
    echo "$* FAILED: $(head -n 40 <<<"$log")"
    return 1
  fi
}
export -f racecheck_beside_nvjet sanitize
for rung in $(build/tests/ladder_test --gtest_list_tests | sed -n 's|.*TakesSteps/\(v[2-4][a-z0-9_]*\)_cnn0.*|\1|p') v4_ensemble_{bf16,fp16}; do
  echo "memcheck $rung EveryKernel"
  case $rung in
    # racecheck's time grows with the accesses to shared memory, and these make the most.
    v3_tiled* | v3_padded* | v3_transposed* | v3_registers* | v4_onchip*) echo "racecheck $rung Tiny" ;;
    *) echo "racecheck $rung EveryKernel" ;;
  esac
done | xargs -P "$(nproc)" -L 1 bash -c 'sanitize "$@"' _
echo "check-gpu: clean"
