#!/usr/bin/env bash
# The blocking example has no async in its tree, and finishes a tool loop over real sockets.
set -euo pipefail

tree=$(cargo tree --locked --package toolgate-core --edges normal,dev --prefix none | cut -d' ' -f1 | sort -u)
if grep -Ex 'tokio.*|async-.*|futures.*|smol|mio' <<<"$tree"; then
  echo "These crates entered the blocking example's tree." >&2
  exit 1
fi

# No --package, so that the features are those of `cargo test` and its build is used again.
cargo build --quiet --locked --example blocking
python .ci/e2e/blocking.py "$CARGO_TARGET_DIR/debug/examples/blocking"
