// For backends: which element function, on which types, serves a call of pow, square or equal, and how to register it.
#pragma once

#include <keyway/elements.h>
#include <keyway/structured.h>

namespace keyway {

// The dtypes to which two operands are converted before the element function sees them.
struct OperandTypes {
  // The dtype for the first operand, which for pow is the base.
  DType first;
  // The dtype for the second operand, which for pow is the exponent.
  DType second;
};

// Returns the dtypes in which to compute a power whose result has the dtype `result`. The pair is one dtype twice,
// never a 16-bit float, or else uint64 with int64. The power has the first one's dtype, and is then converted to
// `result`.
KEYWAY_API OperandTypes pow_types(DType result, Operand base, Operand exponent);

// Returns the dtypes in which to compare elements of `first` and `second`. Neither conversion loses anything. The pair
// is one dtype twice, or else uint64 with int64, or one of those with complex128. It needs `first <= second`; equal is
// symmetric, so swap the operands if need be.
KEYWAY_API OperandTypes equal_types(DType first, DType second);

// Returns `visitor(std::type_identity<First>{}, std::type_identity<Second>{})`, with the element types of `types`,
// which must come from pow_types. The visitor is instantiated only for the pairs that pow_types can give.
template <class Visitor>
constexpr decltype(auto) visit_pow_types(OperandTypes types, Visitor&& visitor) {
  if (types.first != types.second) return visitor(std::type_identity<uint64_t>{}, std::type_identity<int64_t>{});
  return visit_dtype(types.first, [&]<class T>(std::type_identity<T>) {
    return visitor(std::type_identity<Compute<T>>{}, std::type_identity<Compute<T>>{});
  });
}

// Returns `visitor(std::type_identity<First>{}, std::type_identity<Second>{})`, with the element types of `types`,
// which must come from equal_types. The visitor is instantiated only for the pairs that equal_types can give.
template <class Visitor>
constexpr decltype(auto) visit_equal_types(OperandTypes types, Visitor&& visitor) {
  using std::type_identity;
  if (types.first == types.second) return visit_dtype(types.first, [&](auto type) { return visitor(type, type); });
  if (types.second == DType::Int64) return visitor(type_identity<uint64_t>{}, type_identity<int64_t>{});
  if (types.first == DType::Int64) return visitor(type_identity<int64_t>{}, type_identity<Complex<double>>{});
  return visitor(type_identity<uint64_t>{}, type_identity<Complex<double>>{});
}

namespace detail {

// A view of a tensor of a storage dtype as uint8, with no layers.
KEYWAY_API Tensor as_bytes(const Tensor& tensor);
// The tensor, or a float32 copy if it holds 8-bit floats. No layer sees the copy being made.
KEYWAY_API Tensor widened(const Tensor& tensor);

template <class Base, class Exponent>
inline constexpr TensorSpec (*kPowMeta)(const Base&, const Exponent&) = meta::pow;

inline Forms tensor_pow_forms() {
  return {"core::pow.Tensor_Tensor", "core::pow.Tensor_Tensor_out", "core::pow_.Tensor"};
}
inline Forms scalar_pow_forms() {
  return {"core::pow.Tensor_Scalar", "core::pow.Tensor_Scalar_out", "core::pow_.Scalar"};
}

template <class Loops, class Base, class Exponent>
void pow_loop(const TensorSpec& spec, const Base& base, const Exponent& exponent, const Tensor& out) {
  if constexpr (std::same_as<Exponent, Scalar>) {
    if (exponent.template to<std::complex<double>>() == 2.0) return Loops::square(spec, base, out);
  }
  Loops::pow(spec, base, exponent, out);
}

template <class Loops>
bool equal_kernel(const Tensor& self, const Tensor& other) {
  if (self.sizes() != other.sizes()) return false;
  if (is_storage_dtype(self.dtype()) || is_storage_dtype(other.dtype())) [[unlikely]]
    return equal_kernel<Loops>(widened(self), widened(other));
  if (self.numel() == 0) return true;
  return self.dtype() <= other.dtype() ? Loops::equal(self, other) : Loops::equal(other, self);
}

}  // namespace detail

// Registers every form of pow and square, and equal, from a type with three static functions:
//
//   void square(const TensorSpec& spec, const Tensor& self, const Tensor& out);  // also for a Scalar exponent of 2
//   void pow(const TensorSpec& spec, Operand base, Operand exponent, const Tensor& out);
//   bool equal(const Tensor& first, const Tensor& second);  // one shape, with elements, in equal_types' order
//
// None of them is given a storage dtype. Each kernel gets `options`, so a condition there sees any form's arguments.
template <class Loops>
void impl_core_kernels(Library& library, TensorTypeId backend, KernelOptions options,
                       SourceLine where = SourceLine::here()) {
  using detail::kPowMeta;
  using detail::pow_loop;
  impl_structured<kPowMeta<Tensor, Tensor>, pow_loop<Loops, Tensor, Tensor>>(library, detail::tensor_pow_forms(),
                                                                             backend, options, where);
  impl_structured<kPowMeta<Tensor, Scalar>, pow_loop<Loops, Tensor, Scalar>>(library, detail::scalar_pow_forms(),
                                                                             backend, options, where);
  impl_structured<kPowMeta<Scalar, Tensor>, pow_loop<Loops, Scalar, Tensor>>(library, "core::pow.Scalar", backend,
                                                                             options, where);
  impl_structured<meta::square, Loops::square>(library, "core::square", backend, options, where);
  library.impl<detail::equal_kernel<Loops>>("core::equal", backend, options, where);
}
// As impl_core_kernels with the default KernelOptions.
template <class Loops>
void impl_core_kernels(Library& library, TensorTypeId backend, SourceLine where = SourceLine::here()) {
  impl_core_kernels<Loops>(library, backend, KernelOptions(), where);
}

// A backend's loop for impl_copy. It writes `from` into `to`, converted as cast() does. `to` is on the current device,
// and has elements, none of which overlap each other or `from`. `from` broadcasts to it, and is on that device or is a
// 0-d CPU tensor of any dtype. If their dtypes differ, both are convertible.
using CopyLoop = void (*)(const Tensor& to, const Tensor& from);

// Registers the kernel of `copy_` for `backend`, built on `loop`. The operators `to`, `fill_`, `clone` and `contiguous`
// then run on the device too. A null `loop` is an error.
KEYWAY_API void impl_copy(Library& library, TensorTypeId backend, CopyLoop loop, KernelOptions options = {},
                          SourceLine where = SourceLine::here());

}  // namespace keyway
