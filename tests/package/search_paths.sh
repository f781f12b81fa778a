#!/usr/bin/env bash
# An empty entry in a RUNPATH makes the loader search the current folder. usage: search_paths.sh SOURCE_DIR BUILD_DIR
set -euo pipefail
paths=$(find "$2/bin" "$2/lib" -type f \( -name '*.so*' -o -perm -u+x \) -exec readelf -d {} + | grep -E 'R(UN)?PATH')
[[ $paths == *ORIGIN* ]]
if grep -E '\[:|::|:\]|\[\]' <<<"$paths"; then exit 1; fi
