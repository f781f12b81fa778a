#include <keyway/meta.h>

#include <algorithm>

#include "meta/dim_order.h"

namespace keyway {
namespace {

Dims broadcast_sizes(std::string_view op, ListRef<Operand> operands) {
  size_t rank = 0;
  for (const Operand& operand : operands) rank = std::max(rank, operand.sizes().size());
  Dims sizes(rank);
  std::ranges::fill(sizes, 1);
  for (const Operand& operand : operands) {
    int64_t* size = sizes.end() - operand.sizes().size();
    for (const int64_t own : operand.sizes()) {
      if (*size == 1) *size = own;
      if (own != 1 && own != *size) {
        const auto other = std::ranges::find_if(operands, [&](const Operand& each) {
          const auto from_end = static_cast<size_t>(sizes.end() - size);
          return each.sizes().size() >= from_end && each.sizes()[each.sizes().size() - from_end] == *size;
        });
        fail(ErrorCode::ShapeMismatch, op, ": the shapes ", other->sizes(), " and ", operand.sizes(),
             " do not broadcast: ", *size, " meets ", own,
             ". Sizes are matched from the right, and must be equal or 1.");
      }
      ++size;
    }
  }
  return sizes;
}

Device common_device(std::string_view op, ListRef<Operand> operands) {
  const Tensor* chooser = nullptr;
  for (const Operand& operand : operands) {
    if (operand.is_host_constant()) continue;
    if (chooser == nullptr) chooser = operand.tensor();
    if (chooser->device() != operand.device()) {
      fail(ErrorCode::DeviceMismatch, op, ": one operand is on ", chooser->device(), " and another on ",
           operand.device(), ".\nMove them to one device.");
    }
  }
  return chooser != nullptr ? chooser->device() : Device();
}

Dims strides_like(ListRef<Operand> operands, ListRef<int64_t> sizes) {
  Dims strides = contiguous_strides(sizes);  // which checks that no product below overflows
  const auto row_major = [](const Operand& each) { return each.tensor() == nullptr || each.tensor()->is_contiguous(); };
  if (std::ranges::all_of(operands, row_major)) return strides;
  int64_t stride = 1;
  for (const size_t dim : detail::DimOrder(operands, sizes.size())) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

// The first operand, in the usual case that the others are Scalars or row-major tensors of its shape and device.
const Tensor* common_model(ListRef<Operand> operands) {
  const Tensor* model = operands.empty() ? nullptr : operands[0].tensor();
  if (model == nullptr || !model->is_contiguous()) return nullptr;
  for (const Operand& operand : operands.subspan(1)) {
    const Tensor* other = operand.tensor();
    if (other != nullptr &&
        !(other->is_contiguous() && other->device() == model->device() && other->sizes() == model->sizes()))
      return nullptr;
  }
  return model;
}

[[gnu::noinline]] TensorSpec broadcast_spec(std::string_view op, ListRef<Operand> operands, DType dtype) {
  const Dims sizes = broadcast_sizes(op, operands);
  return {sizes, strides_like(operands, sizes), dtype, common_device(op, operands)};
}

}  // namespace

// The strides are written in place, since to move those of contiguous_strides would stall the processor. The model's
// own will not do: a stride that is never taken may be anything.
TensorSpec::TensorSpec(const Tensor& model, DType dtype)
    : geometry_(model.geometry()), dtype_(dtype), device_(model.device()) {
  geometry_.offset = 0;
  int64_t stride = 1;
  for (size_t dim = geometry_.sizes.size(); dim-- > 0;) {
    geometry_.strides[dim] = stride;
    stride *= std::max<int64_t>(geometry_.sizes[dim], 1);
  }
}

TensorSpec TensorSpec::elementwise(std::string_view op, ListRef<Operand> operands, DType dtype) {
  const Tensor* model = common_model(operands);
  TensorSpec spec = model != nullptr ? TensorSpec(*model, dtype) : broadcast_spec(op, operands, dtype);
  spec.elementwise_ = true;
  return spec;
}

TensorSpec TensorSpec::elementwise(std::string_view op, ListRef<Operand> operands) {
  return elementwise(op, operands, result_type(op, operands));
}

Tensor allocate_like(const Tensor& like, DType dtype, Device device) {
  return Tensor::allocate({.sizes = like.sizes(), .strides = strides_like({like}, like.sizes())}, dtype, device);
}

TensorSpec meta::pow(const Tensor& self, const Tensor& exponent) {
  return TensorSpec::elementwise("pow", {self, exponent});
}

TensorSpec meta::pow(const Tensor& self, const Scalar& exponent) {
  TensorSpec spec = TensorSpec::elementwise("pow", {self, exponent});
  if (kind_of(spec.dtype()) == DTypeKind::Integer && exponent.to<int64_t>() < 0) {
    fail(ErrorCode::InvalidArgument, "pow: a tensor of ", self.dtype(), " cannot be raised to the negative integer ",
         exponent, ". Use the exponent ", exponent.to<double>(), " for a floating result.");
  }
  return spec;
}

TensorSpec meta::pow(const Scalar& self, const Tensor& exponent) {
  return TensorSpec::elementwise("pow", {self, exponent});
}

TensorSpec meta::square(const Tensor& self) {
  if (is_storage_dtype(self.dtype())) detail::fail_no_arithmetic(self.dtype(), "square");
  return TensorSpec::elementwise("square", {self}, self.dtype() == DType::Bool ? DType::Int64 : self.dtype());
}

}  // namespace keyway
