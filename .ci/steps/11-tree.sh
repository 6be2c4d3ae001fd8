#!/usr/bin/env bash
# The checkout has no symbolic link, each package has the licence, and the pages' links lead somewhere.
set -euo pipefail

if git ls-files --stage | grep ^120000; then
  echo "These are symbolic links, which a Windows checkout turns into text files." >&2
  exit 1
fi
git ls-files '*/LICENSE' | xargs -n1 cmp LICENSE
git ls-files '*.md' | xargs python3 .ci/links.py
