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

# The tools slow a launch a hundredfold, so each stage gets the short test that reaches all its kernels,
# in a process of its own. Only our kernels are watched: racecheck objects to some inside cuBLAS.
sanitize() {
  local log
  if log=$(compute-sanitizer --tool "$1" --error-exitcode 1 --kernel-name kns=nnladder build/tests/ladder_test \
    --gtest_filter="*.TakesOneStepThroughEveryKernel/$2" 2>&1); then
    echo "$1 $2: $(tail -n 1 <<<"$log")"
  else
    echo "$1 $2 FAILED: $(head -n 40 <<<"$log")"
    return 1
  fi
}
export -f sanitize
rungs=$(build/tests/ladder_test --gtest_list_tests | sed -n 's|.*TakesOneStepThroughEveryKernel/\(v[2-4][a-z0-9_]*\).*|\1|p')
for tool in memcheck racecheck; do
  for rung in $rungs; do echo "$tool $rung"; done
done | xargs -P "$(nproc)" -L 1 bash -c 'sanitize "$@"' _
echo "check-gpu: clean"
