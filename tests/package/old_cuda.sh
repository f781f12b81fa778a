#!/usr/bin/env bash
# An nvcc that is too old is left out with one message, by Keyway and by a generated project.
# shellcheck source=tests/package/unpack.sh
source "$(dirname "$0")/unpack.sh"

mkdir -p old/bin
printf '#!/bin/sh\necho "Cuda compilation tools, release 12.3, V12.3.107"\n' >old/bin/nvcc
chmod +x old/bin/nvcc
keyway new op myop

for project in "$1" myop; do
  rm -rf build
  cmake -S "$project" -B build -G Ninja -D CMAKE_CUDA_COMPILER="$PWD/old/bin/nvcc" >log
  [[ $(grep CUDA log) == "-- CUDA is left out: $PWD/old/bin/nvcc is release 12.3, and Keyway needs 12.4 or later" ]]
  [[ $(grep -c '[.]cu[.]o' build/build.ninja) == 0 ]]
done

# Switching CUDA off leaves out the simulator too, which needs the toolkit's headers.
cmake -S "$1" -B off -G Ninja -D KEYWAY_CUDA=OFF >log
[[ $(cat log off/build.ninja | grep -c 'CUDA is\|simulat\|[.]cu[.]o') == 0 ]]
