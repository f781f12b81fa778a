// Meta functions, which check an operator's arguments and describe its result without touching values.
#pragma once

#include <keyway/scalar.h>
#include <keyway/tensor.h>

#include <string_view>
#include <utility>

namespace keyway {

// An input of an elementwise operator or a loop: a Tensor or a Scalar. It borrows that, and must not outlive it.
class Operand {
 public:
  // Borrows a tensor or a Scalar. The conversion is implicit, so `{self, other}` makes a list of operands.
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(const Scalar& scalar) : scalar_(&scalar) {}

  // The tensor, or null if the operand is a Scalar.
  const Tensor* tensor() const { return tensor_; }
  // The Scalar, or null if the operand is a tensor.
  const Scalar* scalar() const { return scalar_; }

  // The dtype of the tensor or the Scalar.
  DType dtype() const { return tensor_ != nullptr ? tensor_->dtype() : scalar_->dtype(); }
  // The tensor's device, or the CPU for a Scalar.
  Device device() const { return tensor_ != nullptr ? tensor_->device() : Device(); }
  // The tensor's shape, which is borrowed. It is empty for a Scalar.
  ListRef<int64_t> sizes() const { return tensor_ != nullptr ? tensor_->sizes() : ListRef<int64_t>(); }
  // Whether it is a Scalar or a 0-d CPU tensor, and so goes with operands on any device.
  bool is_host_constant() const { return tensor_ == nullptr || keyway::is_host_constant(*tensor_); }
  // The address of the tensor's first element, on its device, or of the Scalar's value.
  const void* data() const { return tensor_ != nullptr ? tensor_->raw_data() : scalar_->data(); }

 private:
  const Tensor* tensor_ = nullptr;
  const Scalar* scalar_ = nullptr;
};

// The shape, strides, dtype and device of a result that has not been allocated yet. It is a value that owns its sizes
// and strides, and refers to no tensor.
//
// A structured operator's meta function checks the arguments and returns one. Keyway then allocates the result, or
// checks the caller's `out` against the spec, and passes both to the backend's loop. See <keyway/structured.h>.
//
//   TensorSpec row_sums_meta(const Tensor& self) {
//     if (self.dim() != 2) fail(ErrorCode::ShapeMismatch, "it needs a matrix.");
//     return TensorSpec({self.size(0)}, self.dtype(), self.device());
//   }
//
// With a spec from a constructor, the loop's output has exactly that shape, strides and dtype, and shares no memory
// with an argument. A spec from TensorSpec::elementwise promises the loop less, and so needs fewer temporaries.
class KEYWAY_API TensorSpec {
 public:
  // Describes a contiguous (row-major) result. `sizes` is copied.
  TensorSpec(ListRef<int64_t> sizes, DType dtype, Device device)
      : TensorSpec(sizes, contiguous_strides(sizes), dtype, device) {}
  // Describes a result with the given `strides`, in elements, one for each size. They are not checked here.
  TensorSpec(ListRef<int64_t> sizes, Dims strides, DType dtype, Device device)
      : geometry_{.sizes = sizes, .strides = std::move(strides)}, dtype_(dtype), device_(device) {}

  // Describes the result of an elementwise operator, with the given `dtype`. It has the operands' broadcast shape,
  // their device and their order of dimensions in memory, with no gaps. It is an error if the shapes do not broadcast,
  // or if the devices differ, Scalars and 0-d CPU tensors aside. `op` begins each error's message.
  //
  // The loop's output may then have any strides, may have another dtype to which the loop converts its result, and may
  // be exactly one of the arguments. map_elements handles all three.
  static TensorSpec elementwise(std::string_view op, ListRef<Operand> operands, DType dtype);
  // As TensorSpec::elementwise with a dtype, but the dtype is `result_type(op, operands)`, the promoted one.
  static TensorSpec elementwise(std::string_view op, ListRef<Operand> operands);

  // The result's sizes and strides, with an offset of 0.
  const Geometry& geometry() const { return geometry_; }
  // The result's shape, valid as long as the spec is.
  ListRef<int64_t> sizes() const { return geometry_.sizes; }
  // The result's strides in elements, valid as long as the spec is.
  ListRef<int64_t> strides() const { return geometry_.strides; }
  // The result's dtype.
  DType dtype() const { return dtype_; }
  // The result's device.
  Device device() const { return device_; }
  // Whether the spec came from TensorSpec::elementwise.
  bool is_elementwise() const { return elementwise_; }

 private:
  // A contiguous result with the shape and device of `model`, which is dense.
  [[gnu::visibility("hidden")]] TensorSpec(const Tensor& model, DType dtype);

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

// Returns a new, uninitialized dense tensor of `dtype` on `device`. It has the shape of `like` and its order of
// dimensions in memory, with no gaps. It calls no operator, so no layer sees it.
KEYWAY_API Tensor allocate_like(const Tensor& like, DType dtype, Device device);

// Returns the dtype to which `operands` are promoted: see "Result dtype" in docs/operators.md. It is an error if there
// is none, as for an operand of a storage dtype, and `op` begins the message.
KEYWAY_API DType result_type(std::string_view op, ListRef<Operand> operands);
// Whether every value of `from` is a value of `to`.
KEYWAY_API bool holds_exactly(DType to, DType from);
// The dtype in which elements of `dtype` are computed: float32 for the 16-bit floats, and otherwise `dtype`.
constexpr DType compute_type(DType dtype) {
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

// The dtype of a sum: int64 for bool and the integers other than uint64, else `dtype`.
constexpr DType sum_type(DType dtype) {
  return kind_of(dtype) < DTypeKind::Floating && dtype != DType::UInt64 ? DType::Int64 : dtype;
}

namespace meta {

// Checks the arguments of pow and describes its result, with no dispatch and without reading a tensor's values. It has
// the errors of TensorSpec::elementwise, and refuses a negative Scalar exponent where the result is an integer.
KEYWAY_API TensorSpec pow(const Tensor& self, const Tensor& exponent);
KEYWAY_API TensorSpec pow(const Tensor& self, const Scalar& exponent);
KEYWAY_API TensorSpec pow(const Scalar& self, const Tensor& exponent);
// Describes the result of square, with no dispatch: it has the shape and dtype of `self`, but int64 for bool. A storage
// dtype is an error.
KEYWAY_API TensorSpec square(const Tensor& self);

}  // namespace meta
}  // namespace keyway
