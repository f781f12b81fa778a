// Functions of TVM-FFI's, for the benchmarks in Python. They take contiguous float32 tensors, and check nothing.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include "exposed_kernels.h"
#include "tvm_allocator.h"

namespace ffi = tvm::ffi;

namespace {

ffi::Tensor square(ffi::TensorView x) {
  ffi::Tensor result = ffi::Tensor::FromNDAlloc(bench::HostAllocator(), x.shape(), x.dtype(), x.device());
  const auto* in = static_cast<const float*>(x.data_ptr());
  auto* out = static_cast<float*>(result.data_ptr());
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = in[i] * in[i];
  return result;
}

// These two are for exposed_jax.py, where XLA allocates the result.
void multiply_into(ffi::TensorView x, ffi::TensorView y, ffi::TensorView out) {
  bench::multiply(static_cast<float*>(out.data_ptr()), static_cast<const float*>(x.data_ptr()),
                  static_cast<const float*>(y.data_ptr()), x.numel());
}
void square_into(ffi::TensorView x, ffi::TensorView out) { multiply_into(x, x, out); }

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(square, square)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(square_into, square_into)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(multiply_into, multiply_into)
