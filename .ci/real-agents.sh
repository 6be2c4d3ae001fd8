#!/usr/bin/env bash
# Installs the named coding agents into $CI_TOOLS, and prints the folders to put in front of PATH.
# Crush needs micromamba, since its npm package downloads the program from GitHub.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A packages=(
  [Claude]=@anthropic-ai/claude-code@2.1.358
  [Codex]=@openai/codex@0.177.3
  [OpenCode]=opencode-ai@1.19.5
  [Qwen]=@qwen-code/qwen-code@0.24.4
  [Cline]=cline@3.0.76
  [Copilot]=@github/copilot@1.0.102
  # Later versions need Node 22.
  [Pi]=@earendil-works/pi-coding-agent@0.74.2
)
# The date pins the agents' own dependencies too. Move it when a version here is raised.
before=2026-12-25
tools=$(realpath -m "${CI_TOOLS:-target/ci-tools}")

install_crush() {
  [[ ! -x $tools/crush/bin/crush ]] || return 0
  micromamba create --quiet --yes --prefix "$tools/crush" --override-channels --channel conda-forge crush=0.46.1
}

# uv installs aider's hundred packages several times faster than pip.
install_aider() {
  [[ ! -x $tools/aider/bin/aider ]] || return 0
  python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$tools/aider/uv" uv==0.13.15
  UV_TOOL_DIR=$tools/aider/tools UV_TOOL_BIN_DIR=$tools/aider/bin "$tools/aider/uv/bin/uv" tool install \
    --quiet --python "$(command -v python3)" --exclude-newer "$before" aider-chat==0.86.2
}

from_npm=()
for agent; do
  case $agent in
    Crush) install_crush >&2 ;;
    Aider) install_aider >&2 ;;
    *) from_npm+=("${packages[$agent]:?is not Crush, Aider or one of ${!packages[*]}}") ;;
  esac
done
((${#from_npm[@]} == 0)) ||
  npm install --loglevel=error --no-audit --no-fund --before="$before" --prefix "$tools/agents" "${from_npm[@]}" >&2

echo "$tools/agents/node_modules/.bin:$tools/crush/bin:$tools/aider/bin"
