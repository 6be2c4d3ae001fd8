#!/usr/bin/env bash
# A new user's first command, in a clean home folder: mocks and then real Ollama and llama.cpp run on their usual
# ports, and toolgate is told nothing. The checks skip themselves unless they have a network namespace of their own.
set -euo pipefail

export PYTHONPATH=.ci/e2e
.ci/offline python .ci/e2e/first_run/mock_servers.py

paths=$(.ci/real-servers.sh | grep -E '^(LLAMA_SERVER|OLLAMA|GGUF)=')
eval "export ${paths//$'\n'/ }"
folders=$(.ci/real-agents.sh Pi)
PATH=$folders:$PATH .ci/offline python .ci/e2e/first_run/real_servers.py
