#!/usr/bin/env bash
# Compares the schema checks with the `jsonschema` crate, on generated schemas and calls.
set -euo pipefail

cargo test --quiet --locked --package toolgate-oracle
