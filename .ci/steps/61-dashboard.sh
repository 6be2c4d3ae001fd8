#!/usr/bin/env bash
# Drives the dashboard in headless Chromium, and its main paths in Firefox.
set -euo pipefail

# Debian has no geckodriver.
driver=$CI_TOOLS/geckodriver
[[ -x $driver/bin/geckodriver ]] ||
  micromamba create --quiet --yes --prefix "$driver" --override-channels --channel conda-forge geckodriver
export PATH=$driver/bin:$PATH

# The tests spend most of their time waiting for the page to poll.
cd .ci/e2e
DASHBOARD_BROWSER=firefox python dashboard.py &
firefox=$!
printf '%s\n' dashboard.py pages/*.py | PYTHONPATH=. xargs --max-procs=2 --max-args=1 python
wait "$firefox"
