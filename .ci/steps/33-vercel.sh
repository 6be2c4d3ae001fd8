#!/usr/bin/env bash
# The Vercel AI SDK, with its default settings, through a tool loop.
set -euo pipefail

export AI_SDK_DIR=${CI_TOOLS:-$PWD/target}/vercel
npm install --silent --no-audit --no-fund --prefix "$AI_SDK_DIR" ai@6.0.347 @ai-sdk/openai@3.0.141 zod@4.6.7
python .ci/e2e/vercel.py
