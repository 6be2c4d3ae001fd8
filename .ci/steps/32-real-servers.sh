#!/usr/bin/env bash
# A tool loop on all three APIs against real llama.cpp and Ollama, with a 135M model.
set -euo pipefail

paths=$(.ci/real-servers.sh | grep -E '^(LLAMA_SERVER|OLLAMA|GGUF)=')
eval "export ${paths//$'\n'/ }"
python .ci/e2e/real_model.py
