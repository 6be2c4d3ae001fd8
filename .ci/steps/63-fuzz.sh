#!/usr/bin/env bash
# Builds every fuzz target, and runs each over its seeds and a fixed number of mutations.
set -euo pipefail

cargo fmt --manifest-path fuzz/Cargo.toml --check
PROFILE=dev fuzz/run.sh -seed=1 -runs=1500 -timeout=120 -print_final_stats=0
