#!/usr/bin/env bash
# Runs the C example under Valgrind and the ctypes example on the captured streams.
# That the header is current is a test of toolgate-ffi.
set -euo pipefail

cargo build --quiet --package toolgate-ffi
libraries=${CARGO_TARGET_DIR:-target}/debug
out=$CI_TOOLS/c-abi
mkdir -p "$out"

strict=(-Wall -Wextra -Wpedantic -Werror -I core/ffi/include)
cc -std=c99 "${strict[@]}" core/ffi/examples/events.c "$libraries/libtoolgate_ffi.a" -lpthread -ldl -lm -o "$out/events"
c++ -std=c++11 "${strict[@]}" -fsyntax-only -x c++ core/ffi/include/toolgate.h

cc -std=c11 "${strict[@]}" .ci/released_abi.c -L "$libraries" -ltoolgate_ffi -o "$out/released"
LD_LIBRARY_PATH=$libraries "$out/released"

# The embedding page's C example, against the shared library.
sed -n '/^```c$/,/^```$/{/^```/!p}' docs/embedding.md > "$out/page.c"
cc -std=c99 "${strict[@]}" "$out/page.c" -L "$libraries" -ltoolgate_ffi -o "$out/page"
test "$(LD_LIBRARY_PATH=$libraries "$out/page")" = 'Bash {"command":"ls -la"}'

events() { valgrind --quiet --leak-check=full --error-exitcode=99 "$out/events" "$@"; }

# Each capture, and a line that its events must hold.
while read -r capture expected; do
  stream=fixtures/captures/$capture.sse
  events fixtures/tools.json < "$stream" > "$out/c.txt"
  python core/ffi/examples/events.py "$libraries/libtoolgate_ffi.so" fixtures/tools.json < "$stream" |
    diff "$out/c.txt" -
  grep --line-regexp --fixed-strings -- "$expected" "$out/c.txt" || { cat "$out/c.txt"; exit 1; }
done <<'END'
04-native-simple end tool_use
07-native-cut-by-length rejected truncated_native_call
10-bracket-simple call Bash {"command": "ls -la"}
13-bracket-write rejected unknown_tool
15-hermes-quotes call Bash {"command": "git commit"}
16-hermes-regex rejected invalid_arguments
END

# Failures free everything too: tools that are not JSON, then a stream that breaks off.
status=0 && events LICENSE < /dev/null || status=$?
test $status -eq 1
status=0 && head -c 700 fixtures/captures/04-native-simple.sse | events fixtures/tools.json || status=$?
test $status -eq 1
