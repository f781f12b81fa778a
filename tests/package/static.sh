#!/usr/bin/env bash
# usage: static.sh SOURCE_DIR
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# With the flags of the release preset, so that a compiler cache has most of it already.
cmake -S "$1" -B "$work/keyway" -G Ninja -D BUILD_SHARED_LIBS=OFF -D CMAKE_COMPILE_WARNING_AS_ERROR="${KEYWAY_WARNINGS_AS_ERRORS:-OFF}" >/dev/null
cmake --build "$work/keyway"
cmake --install "$work/keyway" --prefix "$work/first" >/dev/null
rm -r "$work/keyway"
mv "$work/first" "$work/moved here"
[[ -z $(find "$work/moved here" -name '*.so*') ]]
[[ $("$work/moved here/bin/keyway" call square '[3]') == *'[9]' ]]

cmake -S "$1/tests/package/static" -B "$work/engine" -G Ninja -D CMAKE_PREFIX_PATH="$work/moved here" >/dev/null
cmake --build "$work/engine"
rm -r "$work/moved here"
"$work/engine/llm_test"
if nm -D "$work/engine/engine" | grep -E '\bdl(m?open|sym)'; then exit 1; fi
diff <("$work/engine/engine") - <<'TEXT'
cpu
cchip
demo
llm
mychip
float32[2] on mychip
[1.0, 4.0]
float32[2] on cchip
[1.5, 3.0]
float8_e4m3fn[1, 2] on cpu
[[224.0, 448.0]]
40
The plugin libdemo.so failed to load. This Keyway is a static library, so it loads no files. Link the plugin's target into the program, and give that target's name.
The linked plugins are: keyway_cpu, c-chip, demo, llm, mychip.
TEXT
