#!/usr/bin/env bash
# A tool loop on all three APIs against real llama.cpp and Ollama, with a 135M model.
# Then the dashboard, while llama.cpp loads that model.
set -euo pipefail

paths=$(.ci/real-servers.sh | grep -E '^(LLAMA_SERVER|OLLAMA|GGUF)=')
eval "export ${paths//$'\n'/ }"
python .ci/e2e/real_model.py
python .ci/e2e/loading_model.py
