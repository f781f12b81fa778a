// Meta functions, which check an operator's arguments and describe its result without touching values.
#pragma once

#include <keyway/scalar.h>
#include <keyway/tensor.h>

#include <string_view>
#include <utility>

namespace keyway {

// An input of an elementwise operator. It borrows the Tensor or Scalar.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(const Scalar& scalar) : scalar_(&scalar) {}

  // One of these is null.
  const Tensor* tensor() const { return tensor_; }
  const Scalar* scalar() const { return scalar_; }

  DType dtype() const { return tensor_ != nullptr ? tensor_->dtype() : scalar_->dtype(); }
  Device device() const { return tensor_ != nullptr ? tensor_->device() : Device(); }
  ListRef<int64_t> sizes() const { return tensor_ != nullptr ? tensor_->sizes() : ListRef<int64_t>(); }
  // Whether it goes with any device.
  bool is_host_constant() const { return tensor_ == nullptr || keyway::is_host_constant(*tensor_); }
  const void* data() const { return tensor_ != nullptr ? tensor_->raw_data() : scalar_->data(); }

 private:
  const Tensor* tensor_ = nullptr;
  const Scalar* scalar_ = nullptr;
};

// A result that has not been allocated yet.
class KEYWAY_API TensorSpec {
 public:
  // Contiguous.
  TensorSpec(ListRef<int64_t> sizes, DType dtype, Device device)
      : TensorSpec(sizes, contiguous_strides(sizes), dtype, device) {}
  TensorSpec(ListRef<int64_t> sizes, Dims strides, DType dtype, Device device)
      : geometry_{.sizes = sizes, .strides = std::move(strides)}, dtype_(dtype), device_(device) {}

  // The result of an elementwise operator: the operands' broadcast shape, in their order of dimensions.
  // `op` begins each error.
  static TensorSpec elementwise(std::string_view op, ListRef<Operand> operands, DType dtype);
  // The same, with their promoted dtype.
  static TensorSpec elementwise(std::string_view op, ListRef<Operand> operands);

  const Geometry& geometry() const { return geometry_; }
  ListRef<int64_t> sizes() const { return geometry_.sizes; }
  ListRef<int64_t> strides() const { return geometry_.strides; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  bool is_elementwise() const { return elementwise_; }

 private:
  Geometry geometry_;
  DType dtype_;
  Device device_;
  bool elementwise_ = false;
};

// Whether a tensor of shape `from` can be repeated to shape `to`.
inline bool broadcasts_to(ListRef<int64_t> from, ListRef<int64_t> to) {
  if (from.size() > to.size()) return false;
  for (size_t dim = 0; dim < from.size(); ++dim) {
    if (from[dim] != 1 && from[dim] != to[dim + to.size() - from.size()]) return false;
  }
  return true;
}

// Uninitialized and dense, with the shape of `like` and its order of dimensions.
KEYWAY_API Tensor allocate_like(const Tensor& like, DType dtype, Device device);

// The dtype of a result: see "Result dtype" in docs/operators.md. `op` begins the error if there is none, as
// for an operand of a storage dtype.
KEYWAY_API DType result_type(std::string_view op, ListRef<Operand> operands);
// Whether every value of `from` is a value of `to`.
KEYWAY_API bool holds_exactly(DType to, DType from);
// float32 for the 16-bit floats, else `dtype`.
constexpr DType compute_type(DType dtype) {
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

// The dtype of a sum: int64 for bool and the integers other than uint64, else `dtype`.
constexpr DType sum_type(DType dtype) {
  return kind_of(dtype) < DTypeKind::Floating && dtype != DType::UInt64 ? DType::Int64 : dtype;
}

namespace meta {

KEYWAY_API TensorSpec pow(const Tensor& self, const Tensor& exponent);
KEYWAY_API TensorSpec pow(const Tensor& self, const Scalar& exponent);
KEYWAY_API TensorSpec pow(const Scalar& self, const Tensor& exponent);
KEYWAY_API TensorSpec square(const Tensor& self);

}  // namespace meta
}  // namespace keyway
