#!/usr/bin/env bash
# Runs libFuzzer on each parser that we wrote, under AddressSanitizer and UBSan. Needs clang, its runtime and
# its OpenMP.
#
#   scripts/fuzz.sh [SECONDS]     a parser (180); findings land in build-fuzz/
set -euo pipefail
cd "$(dirname "$0")/.."
out=build-fuzz
mkdir -p $out

sources=(tests/fuzz/*.cpp common/{cores,file,message,parallel,text,threads}.cpp common/model/{model,parse}.cpp common/data/*.cpp
  common/formats/{array,bmp,cifar,columns,csv,csv_header,encoding,idx,label_place,layer_names,migrate,model_roles}.cpp
  common/formats/{npy,other_formats,picture,roles,safetensors,schema_metadata,table,table_labels,weights_file}.cpp
  common/workflow/{checkpoint,config}.cpp)
read -ra glib <<<"$(pkg-config --cflags glib-2.0)"
flags=(-std=c++20 -O1 -I. "${glib[@]}" "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)
if [[ ! -x $out/fuzz || -n $(find common tests/fuzz -newer $out/fuzz -print -quit) ]]; then
  printf '%s\n' "${sources[@]}" | xargs -P "$(nproc)" -I{} sh -c "clang++ ${flags[*]} -c {} -o $out/\$(echo {} | tr / -).o"
  clang++ "${flags[@]}" $out/*.o -fopenmp -lfmt -lglib-2.0 -lz -lpng -ljpeg -o $out/fuzz
fi

fuzz() {
  export PARSER=$3 CORPUS=$1/$3
  mkdir -p "$CORPUS"
  "$1/fuzz" -runs=1 2>/dev/null # writes the example into the corpus
  "$1/fuzz" -max_total_time="$2" -rss_limit_mb=1024 -artifact_prefix="$1/$3-" "$CORPUS" 2>"$1/$3.log" || {
    tail -n 30 "$1/$3.log"
    return 1
  }
  echo "$3: $(tail -n 1 "$1/$3.log")"
}
export -f fuzz
printf '%s\n' idx npy cifar csv kinds predict exif model checkpoint preprocessor summaries | xargs -P "$(nproc)" -n 1 bash -c 'fuzz "$@"' _ $out "${1:-180}"
