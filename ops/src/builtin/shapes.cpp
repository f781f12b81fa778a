// The operators that make, resize and view tensors without reading them.
#include "builtin/register.h"

namespace keyway::detail {
namespace {

size_t checked_dim(const Tensor& self, int64_t dim) {
  if (dim < -self.dim() || dim >= self.dim()) {
    fail(ErrorCode::InvalidArgument, "transpose: a tensor of shape ", self.sizes(), " has no dimension ", dim, ".");
  }
  return static_cast<size_t>(dim < 0 ? dim + self.dim() : dim);
}

}  // namespace

Tensor generic::empty(ListRef<int64_t> size, TensorOptions options) {
  if (options.layout() != Layout::Strided) {
    fail(ErrorCode::NoKernel, "empty: the backend for ", options.layout(), " tensors on ", options.device(),
         " has no kernel for it.");
  }
  return Tensor::allocate({.sizes = size, .strides = contiguous_strides(size)}, options.dtype(), options.device());
}

Tensor generic::resize_(const Tensor& self, ListRef<int64_t> size) {
  if (self.sizes() != size)
    self.impl().set_geometry({.sizes = size, .strides = contiguous_strides(size), .offset = self.storage_offset()});
  return self;
}

Tensor generic::as_strided(const Tensor& self, ListRef<int64_t> size, ListRef<int64_t> stride,
                           std::optional<int64_t> offset) {
  return self.view({.sizes = size, .strides = stride, .offset = offset.value_or(self.storage_offset())});
}

Tensor generic::transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
  Geometry geometry = self.geometry();
  const size_t a = checked_dim(self, dim0);
  const size_t b = checked_dim(self, dim1);
  std::swap(geometry.sizes[a], geometry.sizes[b]);
  std::swap(geometry.strides[a], geometry.strides[b]);
  return self.view(std::move(geometry));
}

Tensor generic::expand(const Tensor& self, ListRef<int64_t> size) {
  const auto refuse = [&] {
    fail(ErrorCode::ShapeMismatch, "expand: the shape ", self.sizes(), " cannot become ", size,
         ". Only a size of 1 can change, and new dimensions go in front.");
  };
  if (size.size() < self.sizes().size()) refuse();
  Geometry geometry{.sizes = size, .strides = Dims(size.size()), .offset = self.storage_offset()};
  for (size_t own = 0, dim = size.size() - self.sizes().size(); dim < size.size(); ++own, ++dim) {
    if (size[dim] == -1 || size[dim] == self.sizes()[own]) {
      geometry.sizes[dim] = self.sizes()[own];
      geometry.strides[dim] = self.strides()[own];
    } else if (self.sizes()[own] != 1) {
      refuse();
    }
  }
  return self.view(std::move(geometry));
}

}  // namespace keyway::detail
