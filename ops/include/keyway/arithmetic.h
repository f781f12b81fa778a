// For backends: the elementwise operators that derivatives need, as <keyway/elementwise.h> takes them.
#pragma once

#include <keyway/elements.h>

#include <string_view>

namespace keyway::arithmetic {

// Describes `core::add.Tensor`, the sum of two tensors, for impl_elementwise.
struct AddTensor {
  // The schema of the functional form.
  static constexpr std::string_view kSchema = "core::add.Tensor(Tensor self, Tensor other) -> Tensor";
  // The element function.
  using Function = elements::Add;
};
// Describes `core::add.Scalar`, the sum of a tensor and a Scalar, for impl_elementwise.
struct AddScalar {
  // The schema of the functional form.
  static constexpr std::string_view kSchema = "core::add.Scalar(Tensor self, Scalar other) -> Tensor";
  // The element function.
  using Function = elements::Add;
};
// Describes `core::mul.Tensor`, the product of two tensors, for impl_elementwise.
struct MulTensor {
  // The schema of the functional form.
  static constexpr std::string_view kSchema = "core::mul.Tensor(Tensor self, Tensor other) -> Tensor";
  // The element function.
  using Function = elements::Mul;
};
// Describes `core::mul.Scalar`, the product of a tensor and a Scalar, for impl_elementwise.
struct MulScalar {
  // The schema of the functional form.
  static constexpr std::string_view kSchema = "core::mul.Scalar(Tensor self, Scalar other) -> Tensor";
  // The element function.
  using Function = elements::Mul;
};

// Describes `core::pow_grad_base`, the gradient of pow for its base, for impl_elementwise.
struct PowGradBase {
  // The operator's schema.
  static constexpr std::string_view kSchema =
      "core::pow_grad_base(Tensor grad, Tensor self, Tensor exponent) -> Tensor";
  // The operator has no out or in-place form.
  static constexpr bool kFunctionalOnly = true;
  // Returns `grad * exponent * pow(base, exponent - 1)`, or 0 where `exponent` is 0.
  template <std::floating_point T>
  KEYWAY_HOST_DEVICE T operator()(T grad, T base, T exponent) const {
    return exponent == 0 ? T{0} : grad * (exponent * (exponent == 2 ? base : std::pow(base, exponent - 1)));
  }
};

// Describes `core::pow_grad_exponent`, the gradient of pow for its exponent, for impl_elementwise.
struct PowGradExponent {
  // The operator's schema.
  static constexpr std::string_view kSchema =
      "core::pow_grad_exponent(Tensor grad, Tensor self, Tensor exponent) -> Tensor";
  // The operator has no out or in-place form.
  static constexpr bool kFunctionalOnly = true;
  // Returns `grad * pow(base, exponent) * log(base)`, or 0 where `base` is 0 and `exponent` is not negative.
  template <std::floating_point T>
  KEYWAY_HOST_DEVICE T operator()(T grad, T base, T exponent) const {
    return base == 0 && exponent >= 0 ? T{0} : grad * (std::pow(base, exponent) * std::log(base));
  }
};

// Calls `visitor` with one object each of AddTensor, AddScalar, MulTensor, MulScalar, PowGradBase and PowGradExponent,
// so that a backend can register kernels for them all.
template <class Visitor>
void for_each_operator(const Visitor& visitor) {
  visitor(AddTensor());
  visitor(AddScalar());
  visitor(MulTensor());
  visitor(MulScalar());
  visitor(PowGradBase());
  visitor(PowGradExponent());
}

}  // namespace keyway::arithmetic
