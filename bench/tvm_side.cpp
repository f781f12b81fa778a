// Apache TVM-FFI's packed call. It checks its arguments, but has one function and so chooses no kernel.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include "cases.h"
#include "tvm_allocator.h"

namespace ffi = tvm::ffi;

namespace {

ffi::Tensor one_float() {
  return ffi::Tensor::FromNDAlloc(bench::HostAllocator(), ffi::Shape({1}), {kDLFloat, 32, 1}, {kDLCPU, 0});
}

// A TensorView is its cheapest way to take a tensor.
int64_t count(ffi::TensorView a, ffi::TensorView b, int64_t k) { return a.numel() + b.numel() + k; }

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): run.py reports a side that fails
int main(int argc, char** argv) {
  ffi::Function::SetGlobal("bench.count", ffi::Function::FromTyped([](ffi::TensorView a, ffi::TensorView b, int64_t k) {
                             return count(a, b, k);
                           }));
  bench::add("packed", 1, [] {
    return [function = ffi::Function::GetGlobalRequired("bench.count"), x = one_float(), y = one_float()] {
      return function(x, y, 1).cast<int64_t>();
    };
  });
  return bench::run_all(argc, argv);
}
