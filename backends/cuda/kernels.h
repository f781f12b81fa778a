// The CUDA kernels' launch functions. Each queues its work on the current stream of the current device.
#pragma once

#include <keyway/library.h>
#include <keyway/meta.h>

namespace keyway::cuda {

// For impl_core_kernels.
struct Loops {
  static void square(const TensorSpec& spec, const Tensor& self, const Tensor& out);
  static void pow(const TensorSpec& spec, Operand base, Operand exponent, const Tensor& out);
  static bool equal(const Tensor& first, const Tensor& second);
};

// The operators of <keyway/arithmetic.h>.
void register_arithmetic(Library& library);

// `from` is on the device of `to` or is a 0-d CPU tensor. It broadcasts to `to`, and does not overlap it.
// If their dtypes differ, both are convertible.
void convert(const Tensor& to, const Tensor& from);

}  // namespace keyway::cuda
