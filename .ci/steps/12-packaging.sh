#!/usr/bin/env bash
# Lints the release workflow, its scripts too.
set -euo pipefail

linter=$CI_TOOLS/actionlint
[[ -x $linter/bin/actionlint ]] ||
  micromamba create --quiet --yes --prefix "$linter" --override-channels --channel conda-forge actionlint shellcheck
PATH=$linter/bin:$PATH actionlint runtime-tokio/packaging/release.yml
