#!/usr/bin/env bash
# Where packages are too old or missing, the first build says which, and gives the way through conda-forge.
# usage: old_system.sh SOURCE_DIR
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# refuses TEXT... -- COMMAND...
refuses() {
  local texts=() text
  while [[ $1 != -- ]]; do texts+=("$1") && shift; done
  if "${@:2}" >"$work/log" 2>&1; then return 1; fi
  for text in "${texts[@]}"; do grep -qF -- "$text" "$work/log" || { cat "$work/log" && return 1; }; done
}

mkdir -p "$work/bin" "$work/hwy" "$work/checkout"
cp "$1/dev" "$work/checkout"
printf '#!/bin/sh\necho cmake version 3.22.1\n' >"$work/bin/cmake"
chmod +x "$work/bin/cmake"
refuses 'CMake 3.22.1 is too old' 'micromamba create' -- env PATH="$work/bin:$PATH" KEYWAY_NO_INSTALL=1 "$work/checkout/dev" run

touch "$work/hwy/hwy-config.cmake"
echo 'set(PACKAGE_VERSION 0.16.0)' >"$work/hwy/hwy-config-version.cmake"
refuses 'hwy 1.0.3 or later, but 0.16.0 was found' 'CLI11 2.1 or later, which was not found' \
  'apt-get install libhwy-dev libcli11-dev' 'conda-forge cxx-compiler libhwy cli11' -- \
  cmake -S "$1" -B "$work/build" -G Ninja -D hwy_DIR="$work/hwy" -D CMAKE_DISABLE_FIND_PACKAGE_CLI11=ON
