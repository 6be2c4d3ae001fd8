#!/usr/bin/env bash
# Drives the dashboard in headless Chromium.
set -euo pipefail

python .ci/e2e/dashboard.py
