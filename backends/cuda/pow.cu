#include <keyway/core_kernels.h>

#include <keyway/cuda_loops.cuh>

#include "kernels.h"

void keyway::cuda::Loops::pow(const TensorSpec& spec, Operand base, Operand exponent, const Tensor& out) {
  if (exponent.scalar() != nullptr && try_simple_pow(spec, base, *exponent.scalar(), out)) return;
  visit_pow_types(pow_types(spec.dtype(), base, exponent),
                  [&]<class A, class B>(std::type_identity<A>, std::type_identity<B>) {
                    cuda::map_elements<A, B>(spec, out, elements::Pow(), base, exponent);
                  });
}
