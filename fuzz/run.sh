#!/usr/bin/env bash
# Runs fuzz targets on a stable toolchain, without cargo-fuzz and without a sanitizer.
#
#   fuzz/run.sh [TARGET...] [-LIBFUZZER_FLAG...]
#
# With no target it runs each in turn, for ten minutes unless a flag says otherwise.
# PROFILE=dev builds sooner and runs slower.
set -euo pipefail
cd "$(dirname "$0")"

targets=() flags=(-max_total_time=600)
for argument in "$@"; do
  if [[ $argument == -* ]]; then flags+=("$argument"); else targets+=("$argument"); fi
done
if ((${#targets[@]} == 0)); then
  for file in fuzz_targets/*.rs; do targets+=("$(basename "$file" .rs)"); done
fi

# Naming the host as the target keeps these flags away from build scripts.
host=$(rustc --print host-tuple)
export RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
  -Cllvm-args=-sanitizer-coverage-trace-compares"
cargo=(--quiet --profile "${PROFILE:-release}" --target "$host")

python3 seeds.py
cargo build "${cargo[@]}" "${targets[@]/#/--bin=}"
for target in "${targets[@]}"; do
  echo "== $target"
  mkdir -p "artifacts/$target"
  cargo run "${cargo[@]}" --bin "$target" -- -dict=markers.dict -timeout=10 -len_control=0 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="$PWD/artifacts/$target/" "${flags[@]}" "corpus/$target"
done
