#!/usr/bin/env bash
# Replicas on a real Redis; then TLS, proxies, Ollama's clients, a short load and a failover on each runtime.
set -euo pipefail

python .ci/e2e/replicas.py
for program in "$TOOLGATE" "$TOOLGATE-async-std"; do
  TOOLGATE=$program python .ci/e2e/transport.py
  TOOLGATE=$program python .ci/e2e/ollama_clients.py
  python benches/load.py "$program" --turns 1000
  python benches/failover.py "$program" --kills 1
done
