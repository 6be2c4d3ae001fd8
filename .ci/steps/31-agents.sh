#!/usr/bin/env bash
# Installs real agents from npm and has each work through the gateway. Arguments name the agents;
# OpenCode and Qwen start slowly, and Qwen needs Node 22, so CI leaves those two out.
set -euo pipefail

declare -A packages=(
  [Claude]=@anthropic-ai/claude-code@2.1.358
  [Codex]=@openai/codex@0.177.3
  [OpenCode]=opencode-ai@1.19.5
  [Qwen]=@qwen-code/qwen-code@0.24.4
)
(($#)) || set -- Claude Codex
wanted=()
for agent; do wanted+=("${packages[$agent]:?is not one of ${!packages[*]}}"); done

tools=${CI_TOOLS:-$PWD/target}/agents
npm install --silent --no-audit --no-fund --prefix "$tools" "${wanted[@]}"
export PATH=$tools/node_modules/.bin:$PATH

# Where the kernel allows it, the agents can reach nothing but loopback.
offline() {
  if unshare --map-root-user --net ip link set lo up 2>/dev/null; then
    unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
  else
    "$@"
  fi
}

offline python3 .ci/e2e/agents.py "$@"
[[ " $* " != *" Claude "* ]] || offline python3 .ci/e2e/pasted.py
compared=()
for agent; do [[ $agent == Qwen ]] || compared+=("${agent,,}"); done
offline python3 .ci/e2e/recovery.py "${compared[@]}"
