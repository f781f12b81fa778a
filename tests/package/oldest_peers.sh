#!/usr/bin/env bash
# Runs the tests that use NumPy, PyTorch and JAX on a wheel, with the oldest of each. PYTHON has the first two.
# usage: oldest_peers.sh PYTHON WHEEL BUILD_FOLDER
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" -m pip install -q --disable-pip-version-check --no-deps --target "$work" "$2"
cd "$(dirname "$0")/../python"
export PYTHONPATH=$work KEYWAY_BUILD=$3
"$1" -B -c 'import numpy, torch; print("NumPy", numpy.__version__, "and PyTorch", torch.__version__)'
# The C++ program was linked with another version of PyTorch.
"$1" -B -m pytest -q test_{arrays,calls,everyday}.py test_torch_{tensors,bridge,autograd,compile,generated,models}.py \
  -k "not cpp_program"
# JAX brings a newer NumPy.
"$1" -m pip install -q --disable-pip-version-check --target "$work" jax==0.10.0
"$1" -B -m pytest -q test_jax_{bridge,generated}.py
