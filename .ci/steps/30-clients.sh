#!/usr/bin/env bash
# The official Python SDKs on all three APIs, then `launch` and `doctor` as commands.
set -euo pipefail

python .ci/e2e/sdks.py
python .ci/e2e/launch.py
