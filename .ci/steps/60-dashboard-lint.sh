#!/usr/bin/env bash
# Lints and type-checks the dashboard's scripts. Nothing else needs Node.
set -euo pipefail

tools=$CI_TOOLS/dashboard
npm install --silent --no-audit --no-fund --prefix "$tools" oxlint@1.99.0 typescript@7.1.2
"$tools/node_modules/.bin/oxlint" -D correctness -D suspicious -D perf core/dashboard/assets
"$tools/node_modules/.bin/tsc" --project core/dashboard/jsconfig.json
