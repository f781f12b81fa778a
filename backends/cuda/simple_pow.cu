// Floating powers with a Scalar exponent that needs no logarithm. Each is within 1 ULP, and has pow's special values.
#include <keyway/core_kernels.h>

#include <keyway/cuda_loops.cuh>
#include <optional>

#include "kernels.h"

namespace keyway::cuda {
namespace {

enum class Formula : uint8_t { Cube, Root, Reciprocal, ReciprocalRoot, ReciprocalSquare };

std::optional<Formula> formula_for(double exponent) {
  if (exponent == 3) return Formula::Cube;
  if (exponent == 0.5) return Formula::Root;
  if (exponent == -1) return Formula::Reciprocal;
  if (exponent == -0.5) return Formula::ReciprocalRoot;
  if (exponent == -2) return Formula::ReciprocalSquare;
  return std::nullopt;
}

// backends/cpu/pow/scalar_exponent.cpp has the same formulas for vectors, and says why each is accurate.
struct SimplePower {
  template <std::floating_point T>
  KEYWAY_HOST_DEVICE T operator()(T x) const {
    if (formula == Formula::Cube) {
      const T square = std::fmin(x * x, static_cast<T>(sizeof(T) == 4 ? 0x1p90 : 0x1p700));
      return std::fma(square, x, std::fma(x, x, -square) * x);
    }
    if (formula == Formula::Root) return x == -T{INFINITY} ? -x : std::sqrt(x + 0);
    if (formula == Formula::ReciprocalRoot) {
      const bool large = std::fabs(x) > 1;
      const T root = std::sqrt((large ? T{0x1p64} : T{0x1p-64}) / (x + 0));
      return std::fma(root, large ? T{0x1p-32} : T{0x1p32}, T{0});
    }
    const T reciprocal = 1 / x;
    if (formula == Formula::Reciprocal) return reciprocal;
    const T error = std::fma(-reciprocal, x, T{1});
    const T correction = reciprocal * reciprocal * (error + error);
    return std::fma(reciprocal, reciprocal, std::fabs(correction) < T{INFINITY} ? correction : T{0});
  }

  Formula formula;
};

}  // namespace

bool try_simple_pow(const TensorSpec& spec, Operand base, const Scalar& exponent, const Tensor& out) {
  if (kind_of(spec.dtype()) != DTypeKind::Floating) return false;
  const std::optional<Formula> formula = formula_for(exponent.to<double>());
  if (!formula) return false;
  visit_dtypes<float, double>(compute_type(spec.dtype()), [&]<class T>(std::type_identity<T>) {
    cuda::map_elements<T>(spec, out, SimplePower{*formula}, base);
  });
  return true;
}

}  // namespace keyway::cuda
