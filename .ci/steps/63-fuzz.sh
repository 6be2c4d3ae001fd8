#!/usr/bin/env bash
# Builds every fuzz target, and runs each over its seeds and a fixed number of mutations.
set -euo pipefail

cargo fmt --manifest-path fuzz/Cargo.toml --check
cargo clippy --quiet --locked --manifest-path fuzz/Cargo.toml --all-targets -- --deny warnings
# Compared values include addresses, which would make one run differ from the next.
# libFuzzer is not optimised in this profile, and its entropic schedule would take most of the time.
PROFILE=dev fuzz/run.sh -seed=1 -runs=1000 -use_cmp=0 -entropic=0 -reload=0 -timeout=120
