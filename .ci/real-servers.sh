#!/usr/bin/env bash
# Installs real model servers and a small model into $CI_TOOLS, and skips what is already there:
#
#   llama.cpp/bin/llama-server   ollama/bin/ollama   models/SmolLM2-135M-Instruct.gguf
#
# It needs micromamba and Python 3.11. An argument names another SmolLM2 model to convert.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$(realpath -m "${CI_TOOLS:-target/ci-tools}")
model=${1:-HuggingFaceTB/SmolLM2-135M-Instruct}
gguf=$tools/models/${model##*/}.gguf

# The mark is written last, so an install that was interrupted is done again.
install_server() {
  local prefix=$tools/$1 mark=$tools/$1/.version-$2
  [[ ! -e $mark ]] || return 0
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1=$2=cpu*"
  touch "$mark"
}

convert_model() {
  [[ ! -e $gguf ]] || return 0
  local venv=$tools/models/venv
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement .ci/models/requirements.txt
  "$venv/bin/python" .ci/models/convert.py "$model" "$gguf.part"
  mv "$gguf.part" "$gguf"
}

install_server llama.cpp 9222
install_server ollama 0.24.0
convert_model

printf '%s=%q\n' LLAMA_SERVER "$tools/llama.cpp/bin/llama-server" OLLAMA "$tools/ollama/bin/ollama" GGUF "$gguf"
