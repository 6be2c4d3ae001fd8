#!/usr/bin/env bash
# Keeps async out of the core, and async-std out of the tokio binary.
set -euo pipefail

crates() {
  cargo tree --locked --package "$1" --all-features --edges normal,build --prefix none | cut -d' ' -f1 | sort -u
}

# A list of what may be there, since no list of runtimes is ever complete.
without_io=(
  toolgate-core aho-corasick base64 block-buffer bytes cfg-if cpufeatures crypto-common digest form_urlencoded http
  httpdate humantime hybrid-array itoa memchr percent-encoding proc-macro2 quote regex-automata regex-syntax serde
  serde_core serde_derive serde_json serde_spanned sha2 smallvec subtle syn toml toml_datetime toml_parser toolgate-parser
  typenum unicode-ident winnow zmij
)
core=$(crates toolgate-core)
if grep -Fxv -f <(printf '%s\n' "${without_io[@]}") <<<"$core"; then
  echo "These crates entered the core's tree. List them in $0 only if they have no IO, clock or async." >&2
  exit 1
fi

if crates toolgate-ffi | grep -Fx toolgate-core; then
  echo "The C library needs only the parser, and would now build the gateway." >&2
  exit 1
fi

gateway=$(crates toolgate)
if grep -Ex 'async-std|async-io|surf|http-types' <<<"$gateway"; then
  echo "These crates belong to the async-std runtime, and entered the tokio binary's tree." >&2
  exit 1
fi
