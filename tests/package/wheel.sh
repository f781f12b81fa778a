#!/usr/bin/env bash
# Installs Keyway in a new virtual environment outside the checkout, and uses it as the README says to.
# usage: wheel.sh PYTHON WHAT_TO_INSTALL, which is a wheel or a git+file:// URL
set -euo pipefail
examples=$(cd "$(dirname "$0")/../../examples" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset KEYWAY_PLUGIN_PATH LD_LIBRARY_PATH PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 CMAKE_GENERATOR=Ninja

"$1" -m venv "$work/env"
PATH=$work/env/bin:$PATH
pip install -q numpy "$2"
cd "$work"

[[ $(python "$examples/python/first.py") == '[ 0. 10. 20.]' ]]
[[ $(keyway call square '[3]') == *'[9]' ]]
[[ $(find env -name 'libkeyway.so*' -o -name 'libkeyway-*') == env/lib/python3*/site-packages/keyway/lib/libkeyway.so.1 ]]
if [[ $2 == *.whl ]]; then
  # It brings its own copy of each library that a host might lack.
  ldd env/lib/python3*/site-packages/keyway/{_core*.so,bin/keyway,lib/keyway/*.so} >libraries
  [[ $(grep -E 'absl|tbb|hwy|not found' libraries | grep -vc keyway_dispatch.libs) == 0 ]]
fi

python -c 'import keyway; keyway.load_plugin("pytorch"); keyway.load_plugin("jax"); keyway.load_plugin("pytorch_extensions")'

keyway new op softsign
pip wheel -q --no-deps -w wheels --config-settings cmake.define.KEYWAY_CUDA=OFF ./softsign
pip install -q wheels/softsign*.whl
python -c '
import keyway.testing, numpy, softsign
assert softsign.ops.softsign(numpy.array([-3.0, 1.0])).tolist() == [-0.75, 0.5]
keyway.testing.assert_checks("cpu", "softsign::*")'

keyway new backend chip
cmake -S chip -B chip/build >/dev/null
cmake --build chip/build >/dev/null
ctest --test-dir chip/build --no-tests=error --output-on-failure >/dev/null
python -c '
import keyway
keyway.load_plugin("chip/build/libchip.so")
assert keyway.ops.core.square(keyway.tensor([3], device="chip")).tolist() == [9]'
pip wheel -q --no-deps -w wheels ./chip
pip install -q wheels/chip*.whl
python -c '
import keyway, sys
assert "chip" not in sys.modules and "importlib.metadata" not in sys.modules
assert keyway.ops.core.zeros([2], "chip").device == keyway.Device("chip")'
python -c 'import keyway; keyway.Library("mine").impl("aten::relu", "chip")(print)'
python -c 'import keyway; assert keyway.fallback_counts("chip") == []'
[[ $(keyway call square '[3]' --device chip) == *'on chip'*'[9]' && $(keyway devices) == *chip* ]]

# Each plugin's wheel brings Keyway with it.
if [[ $2 == *.whl ]]; then
  cp "$2" wheels
  for package in softsign chip; do
    "$1" -m venv "$package-env"
    "$package-env/bin/pip" install -q --no-index --find-links wheels "$package-keyway"
    "$package-env/bin/python" -I -c "import $package; assert $package.plugin.is_loaded"
  done
fi
echo "It installs, runs the example, and builds and loads both kinds of generated plugin."
