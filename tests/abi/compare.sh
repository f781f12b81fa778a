#!/usr/bin/env bash
# Fails if libkeyway, or what its headers compile into callers, has removed or changed anything in the baselines.
# Additions pass. usage: compare.sh BUILD_DIR [accept]
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cd "$1"
action=${2:-}

# usage: compare LIBRARY [ABIDW OPTION]...
compare() {
  local baseline
  baseline=$here/$(basename "$1" .so)-$(uname -m).abi.gz
  abidw "${@:2}" --exported-interfaces-only --no-corpus-path --no-comp-dir-path --short-locs --no-elf-needed \
    --type-id-style hash "$1" >current.abi
  if [[ $action == accept ]]; then
    gzip -9n <current.abi >"$baseline"
  else
    gunzip <"$baseline" >baseline.abi
    abidiff --no-added-syms --suppressions "$here/additions.suppr" baseline.abi current.abi
    echo "$(basename "$1") is compatible with its baseline."
  fi
}

headers=()
for folder in "$here"/../../*/include; do headers+=(--headers-dir "$folder"); done
compare lib/libkeyway.so "${headers[@]}" --drop-private-types
compare tests/abi/libcompiled_in.so
