#!/usr/bin/env bash
# Installs real agents from npm and has each work through the gateway. Arguments name the agents;
# OpenCode and Qwen start slowly, and Qwen needs Node 22, so CI leaves those two out.
# The gateway does not know Copilot, Pi and Pydantic by name, and they play only the table of faults.
set -euo pipefail

declare -A packages=(
  [Claude]=@anthropic-ai/claude-code@2.1.358
  [Codex]=@openai/codex@0.177.3
  [OpenCode]=opencode-ai@1.19.5
  [Qwen]=@qwen-code/qwen-code@0.24.4
  [Copilot]=@github/copilot@1.0.102
  # Later versions need Node 22.
  [Pi]=@earendil-works/pi-coding-agent@0.74.2
)
(($#)) || set -- Claude Codex Copilot Pi Pydantic
wanted=() launched=() compared=()
for agent; do
  # pydantic-ai is in .ci/requirements.txt.
  [[ $agent == Pydantic ]] || wanted+=("${packages[$agent]:?is not Pydantic or one of ${!packages[*]}}")
  [[ $agent =~ ^(Copilot|Pi|Pydantic)$ ]] || launched+=("$agent")
  [[ $agent == Qwen ]] || compared+=("${agent,,}")
done

tools=${CI_TOOLS:-$PWD/target}/agents
# The date pins the agents' own dependencies too. Move it when a version above is raised.
((${#wanted[@]} == 0)) ||
  npm install --loglevel=error --no-audit --no-fund --before=2026-12-25 --prefix "$tools" "${wanted[@]}"
export PATH=$tools/node_modules/.bin:$PATH

# Where the kernel allows it, the agents can reach nothing but loopback.
offline() {
  if unshare --map-root-user --net ip link set lo up 2>/dev/null; then
    unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
  else
    "$@"
  fi
}

((${#launched[@]} == 0)) || offline python3 .ci/e2e/agents.py "${launched[@]}"
[[ " $* " != *" Claude "* ]] || offline python3 .ci/e2e/pasted.py
offline python3 .ci/e2e/recovery.py "${compared[@]}"
