#!/usr/bin/env bash
# Type-checks every package for macOS and Windows, on Linux. It links and runs nothing, and is not part of CI.
set -euo pipefail
cd "$(dirname "$0")/.."

# The oldest release from 1.95 on for which conda-forge has both libraries.
version=1.96.0
targets=(aarch64-apple-darwin x86_64-pc-windows-msvc)

export CARGO_TARGET_DIR=$PWD/target/cross
rust=$CARGO_TARGET_DIR/rust
[[ -x $rust/bin/cargo ]] ||
  micromamba create --quiet --yes --prefix "$rust" --override-channels --channel conda-forge \
    "rust=$version" "${targets[@]/#/rust-std-}"
export RUSTC=$rust/bin/rustc RUSTFLAGS='--deny warnings' PYO3_NO_PYTHON=1

# The TLS library's C needs each system's SDK. Its bindings do not, so this stands in for its build script.
library=aws_lc_$(cargo pkgid aws-lc-sys | sed 's/.*@//; y/./_/')
for target in "${targets[@]}"; do
  "$rust/bin/cargo" check --quiet --locked --workspace --exclude toolgate-benches --target "$target" \
    --config "target.$target.$library.rustc-cfg = ['universal', 'aws_lc_has_native_private_seed']" \
    --config "target.$target.$library.include = ''"
  echo "$target: checked"
done
