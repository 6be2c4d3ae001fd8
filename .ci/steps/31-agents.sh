#!/usr/bin/env bash
# Installs real agents and has each work through `launch`. Some then play the table of faults, with and
# without the gateway. Arguments name the agents, and `all` stands for every one.
# OpenCode, Qwen and Aider install or start slowly, and Qwen needs Node 22, so CI leaves those three out.
set -euo pipefail

(($#)) || set -- Claude Codex Cline Copilot Pi Crush Pydantic
[[ $1 != all ]] || set -- Claude Codex OpenCode Qwen Cline Copilot Pi Crush Aider Pydantic
launched=() compared=()
for agent; do
  # pydantic-ai is a library, and is in .ci/requirements.txt.
  [[ $agent == Pydantic ]] || launched+=("$agent")
  [[ $agent =~ ^(Qwen|Cline|Crush|Aider)$ ]] || compared+=("${agent,,}")
done

folders=$(.ci/real-agents.sh "${launched[@]}")
export PATH=$folders:$PATH

((${#launched[@]} == 0)) || .ci/offline python3 .ci/e2e/agents.py "${launched[@]}"
[[ " $* " != *" Claude "* ]] || .ci/offline python3 .ci/e2e/pasted.py
for agent in Claude Codex; do
  [[ " $* " != *" $agent "* ]] || .ci/offline python3 .ci/e2e/terminal.py "$agent"
done
((${#compared[@]} == 0)) || .ci/offline python3 .ci/e2e/recovery.py "${compared[@]}"
