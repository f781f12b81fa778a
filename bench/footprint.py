"""What a library costs before its first call: compile time, size and start-up."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

KEYWAY_PLUGIN = """#include <keyway/keyway.h>
int64_t count(const keyway::Tensor& a, const keyway::Tensor& b, int64_t k) { return a.numel() + b.numel() + k; }
KEYWAY_PLUGIN(demo, lib) { lib.def<count>("demo::count(Tensor a, Tensor b, int k) -> int"); }
"""
# With the fewest headers that will do.
PYTORCH_PLUGIN = """#include <ATen/core/Tensor.h>
#include <torch/library.h>
int64_t count(const at::Tensor& a, const at::Tensor& b, int64_t k) { return a.numel() + b.numel() + k; }
TORCH_LIBRARY(demo, lib) { lib.def("count(Tensor a, Tensor b, int k) -> int", count); }
"""

# One function for every real dtype, in all three forms. PyTorch's has only the functional form.
KEYWAY_ELEMENTWISE = """#include <keyway/elementwise.h>
#include <keyway/plugin.h>
struct Function {
  static constexpr std::string_view kSchema = "demo::f(Tensor a, Tensor b) -> Tensor";
  template <class T> requires (std::is_arithmetic_v<T> && !std::same_as<T, bool>)
  T operator()(T a, T b) const { return a * b + a; }
};
KEYWAY_PLUGIN(demo, lib) { keyway::def_elementwise<Function>(lib); }
"""
PYTORCH_ELEMENTWISE = """#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/cpu/Loops.h>
#include <torch/library.h>
at::Tensor f(const at::Tensor& a, const at::Tensor& b) {
  at::Tensor out;
  auto loop = at::TensorIterator::binary_op(out, a, b);
  AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, loop.dtype(), "f", [&] {
    at::native::cpu_kernel(loop, [](scalar_t x, scalar_t y) -> scalar_t { return x * y + x; });
  });
  return loop.output();
}
TORCH_LIBRARY(demo, lib) { lib.def("f(Tensor a, Tensor b) -> Tensor", f); }
"""
SOURCES = {
    ("keyway", "compile"): KEYWAY_PLUGIN,
    ("pytorch", "compile"): PYTORCH_PLUGIN,
    ("keyway", "compile_elementwise"): KEYWAY_ELEMENTWISE,
    ("pytorch", "compile_elementwise"): PYTORCH_ELEMENTWISE,
}


def milliseconds(command: Sequence[str | Path], source: str = "") -> float:
    start = time.perf_counter()
    subprocess.run(command, input=source, text=True, check=True, capture_output=True)
    return (time.perf_counter() - start) * 1000


def stripped_mebibytes(libraries: Sequence[Path]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for library in libraries:
            subprocess.run(["strip", "-o", Path(folder, library.name), library], check=True, capture_output=True)
        return sum(file.stat().st_size for file in Path(folder).iterdir()) / 2**20


def measure(side: str, case: str, build: Path, peers: Path) -> float:
    """`side` is keyway or pytorch; `case` is size, start or one of the SOURCES."""
    ours = side == "keyway"
    if case == "size":
        theirs = [peers / "lib/libtorch_cpu.so", peers / "lib/libc10.so"]
        return stripped_mebibytes([build / "lib/libkeyway.so"] if ours else theirs)
    if case == "start":
        return min(milliseconds([build / f"bin/bench_{side}", "--benchmark_list_tests"]) for _ in range(3))
    includes = [f"-I{folder}" for folder in (ROOT.glob("*/include") if ours else [peers / "include"])]
    command = ["c++", "-std=c++20", "-O2", "-fPIC", *includes, "-c", "-x", "c++", "-", "-o", os.devnull]
    return milliseconds(command, SOURCES[side, case])
