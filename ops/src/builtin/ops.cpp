// The functions of ops.h and shapes.h, each a call through a typed handle.
#include <keyway/call.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>

namespace keyway {

Tensor pow(const Tensor& self, const Tensor& exponent) {
  return call_unboxed<"core::pow.Tensor_Tensor">(self, exponent);
}
Tensor pow(const Tensor& self, const Scalar& exponent) {
  return call_unboxed<"core::pow.Tensor_Scalar">(self, exponent);
}
Tensor pow(const Scalar& self, const Tensor& exponent) { return call_unboxed<"core::pow.Scalar">(self, exponent); }
Tensor pow_out(const Tensor& self, const Tensor& exponent, const Tensor& out) {
  return call_unboxed<"core::pow.Tensor_Tensor_out">(self, exponent, out);
}
Tensor pow_out(const Tensor& self, const Scalar& exponent, const Tensor& out) {
  return call_unboxed<"core::pow.Tensor_Scalar_out">(self, exponent, out);
}
Tensor pow_out(const Scalar& self, const Tensor& exponent, const Tensor& out) {
  return call_unboxed<"core::pow.Scalar_out">(self, exponent, out);
}
Tensor pow_(const Tensor& self, const Tensor& exponent) { return call_unboxed<"core::pow_.Tensor">(self, exponent); }
Tensor pow_(const Tensor& self, const Scalar& exponent) { return call_unboxed<"core::pow_.Scalar">(self, exponent); }

Tensor square(const Tensor& self) { return call_unboxed<"core::square">(self); }
Tensor square_out(const Tensor& self, const Tensor& out) { return call_unboxed<"core::square.out">(self, out); }
Tensor square_(const Tensor& self) { return call_unboxed<"core::square_">(self); }

Tensor add(const Tensor& self, const Tensor& other) { return call_unboxed<"core::add.Tensor">(self, other); }
Tensor add(const Tensor& self, const Scalar& other) { return call_unboxed<"core::add.Scalar">(self, other); }
Tensor mul(const Tensor& self, const Tensor& other) { return call_unboxed<"core::mul.Tensor">(self, other); }
Tensor mul(const Tensor& self, const Scalar& other) { return call_unboxed<"core::mul.Scalar">(self, other); }
Tensor sum_to_size(const Tensor& self, ListRef<int64_t> size) { return call_unboxed<"core::sum_to_size">(self, size); }

bool equal(const Tensor& self, const Tensor& other) { return call_unboxed<"core::equal", bool>(self, other); }

Tensor empty(ListRef<int64_t> size, TensorOptions options) { return call_unboxed<"core::empty">(size, options); }
Tensor copy_(const Tensor& self, const Tensor& src) { return call_unboxed<"core::copy_">(self, src); }
void copy_values(const Tensor& self, const Tensor& src) {
  static const auto kCopy = find_op("core::copy_").typed<Tensor(const Tensor&, const Tensor&)>();
  kCopy.redispatch_unboxed({self.backend(), src.backend()}, self, src);
}
Tensor to(const Tensor& self, TensorOptions options) { return call_unboxed<"core::to">(self, options); }
Tensor fill_(const Tensor& self, const Scalar& value) { return call_unboxed<"core::fill_">(self, value); }
Tensor resize_(const Tensor& self, ListRef<int64_t> size) { return call_unboxed<"core::resize_">(self, size); }
Tensor resize_as_(const Tensor& self, const Tensor& the_template) {
  return call_unboxed<"core::resize_as_">(self, the_template);
}

Tensor as_strided(const Tensor& self, ListRef<int64_t> size, ListRef<int64_t> stride,
                  std::optional<int64_t> storage_offset) {
  return call_unboxed<"core::as_strided">(self, size, stride, storage_offset);
}
Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
  return call_unboxed<"core::transpose">(self, dim0, dim1);
}
Tensor expand(const Tensor& self, ListRef<int64_t> size) { return call_unboxed<"core::expand">(self, size); }

Tensor shapes::view(const Tensor& self, ListRef<int64_t> size) { return call_unboxed<"core::view">(self, size); }
Tensor shapes::view(const Tensor& self, DType dtype) { return call_unboxed<"core::view.dtype">(self, dtype); }
Tensor shapes::permute(const Tensor& self, ListRef<int64_t> dims) { return call_unboxed<"core::permute">(self, dims); }
Tensor shapes::slice(const Tensor& self, int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end,
                     int64_t step) {
  return call_unboxed<"core::slice.Tensor">(self, dim, start, end, step);
}
Tensor shapes::select(const Tensor& self, int64_t dim, int64_t index) {
  return call_unboxed<"core::select.int">(self, dim, index);
}
Tensor shapes::squeeze(const Tensor& self) { return call_unboxed<"core::squeeze">(self); }
Tensor shapes::squeeze(const Tensor& self, int64_t dim) { return call_unboxed<"core::squeeze.dim">(self, dim); }
Tensor shapes::squeeze(const Tensor& self, ListRef<int64_t> dims) {
  return call_unboxed<"core::squeeze.dims">(self, dims);
}
Tensor shapes::unsqueeze(const Tensor& self, int64_t dim) { return call_unboxed<"core::unsqueeze">(self, dim); }
Tensor shapes::reshape(const Tensor& self, ListRef<int64_t> shape) {
  return call_unboxed<"core::reshape">(self, shape);
}
Tensor shapes::contiguous(const Tensor& self, MemoryFormat memory_format) {
  return call_unboxed<"core::contiguous">(self, memory_format);
}
Tensor shapes::clone(const Tensor& self, std::optional<MemoryFormat> memory_format) {
  return call_unboxed<"core::clone">(self, memory_format);
}
Tensor shapes::empty_like(const Tensor& self, TensorOptions options, std::optional<MemoryFormat> memory_format) {
  return call_unboxed<"core::empty_like">(self, options, memory_format);
}
Tensor shapes::zeros(ListRef<int64_t> size, TensorOptions options) {
  return call_unboxed<"core::zeros">(size, options);
}

Tensor detail::host_tensor(const void* values, size_t count, DType dtype, ListRef<int64_t> size) {
  Geometry geometry{.sizes = size, .strides = contiguous_strides(size)};
  const auto bytes = static_cast<size_t>(storage_bytes(geometry, dtype));
  if (bytes != count * static_cast<size_t>(element_size(dtype))) {
    fail(ErrorCode::ShapeMismatch, "tensor: ", count, " values do not fill the shape ", size, ".");
  }
  Tensor result = Tensor::allocate(std::move(geometry), dtype);
  copy_bytes(result.raw_data(), Device(), values, Device(), bytes);
  return result;
}

}  // namespace keyway
