#!/usr/bin/env bash
# Builds both wheels, installs them into a clean environment outside the checkout, and uses them there.
# The builds are debug ones, so that they reuse the checkout's dependencies.
set -euo pipefail

checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo clippy --quiet --locked --package toolgate-python -- --deny warnings
for package in runtime-tokio core/python; do
  maturin build --quiet --locked --profile dev --out "$scratch" --manifest-path "$package/Cargo.toml"
done

cd "$scratch"
python -m venv clean
clean/bin/pip install --quiet --disable-pip-version-check --no-index ./*.whl
TOOLGATE=$scratch/clean/bin/toolgate clean/bin/python "$checkout/.ci/e2e/installed.py"
clean/bin/python "$checkout/core/python/tests/test_parser.py"

examples=$checkout/core/python/examples
PYTHONPATH=$examples clean/bin/python "$checkout/core/python/tests/test_example.py"

# Each Python example of the embedding page runs.
sed -n '/^```python$/,/^```$/{/^```/!p}' "$checkout/docs/embedding.md" | clean/bin/python -

# XGrammar's matcher agrees with the parser. Without its dependencies it is 5 MB; with torch it is gigabytes.
pip install --quiet --disable-pip-version-check --no-deps --target xgrammar xgrammar==0.2.9 apache-tvm-ffi==0.1.16
PYTHONPATH=xgrammar:$(echo clean/lib/python*/site-packages) python "$checkout/core/python/tests/check_grammar.py"

# The installed stubs agree with the module.
echo toolgate_parser.toolgate_parser >allowed
PYTHONPATH=$(echo clean/lib/python*/site-packages) python -m mypy.stubtest toolgate_parser --allowlist allowed
