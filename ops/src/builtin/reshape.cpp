// view and reshape, which keep a tensor's elements in row-major order and give them another shape.
#include <optional>

#include "builtin/register.h"

namespace keyway::detail {
namespace {

// `asked`, with its -1 worked out.
Dims whole_shape(const char* op, const Tensor& self, ListRef<int64_t> asked) {
  const auto refuse = [&](const auto&... reason) {
    fail(ErrorCode::ShapeMismatch, op, ": the shape ", self.sizes(), " cannot become ", asked, ": ", reason..., ".");
  };
  Dims sizes = asked;
  int64_t* unknown = nullptr;
  int64_t known = 1;
  for (int64_t& size : sizes) {
    if (size < -1 || (size == -1 && unknown != nullptr)) refuse("only one size may be negative, and only -1");
    if (size == -1) {
      unknown = &size;
    } else if (__builtin_mul_overflow(known, size, &known)) {
      refuse("that is too large");
    }
  }
  if (unknown != nullptr && known == 0 && self.numel() == 0) refuse("with no elements, the -1 could be any size");
  if (unknown != nullptr && known != 0) known *= * unknown = self.numel() / known;
  if (known != self.numel()) refuse("it has ", self.numel(), " elements");
  return sizes;
}

// The strides with which `sizes` steps through the elements of `self` in row-major order, if there are any.
//
// It walks both shapes from their last dimensions. A run is a stretch of old dimensions that together step as a single
// one would. A new dimension takes its elements from the current run, and cannot reach across into the next.
std::optional<Dims> strides_for(const Tensor& self, ListRef<int64_t> sizes) {
  if (self.sizes() == sizes) return self.strides();
  if (self.is_contiguous()) return contiguous_strides(sizes);
  Dims strides(sizes.size());
  size_t old = self.sizes().size();
  int64_t left = 1;  // of the run, in steps of `step`
  int64_t step = 1;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    while (left % sizes[dim] != 0) {
      --old;  // there is one, since both shapes have the same number of elements
      if (self.sizes()[old] == 1) continue;
      if (left == 1) step = self.strides()[old];
      if (self.strides()[old] % left != 0 || self.strides()[old] / left != step) return std::nullopt;
      left *= self.sizes()[old];
    }
    strides[dim] = step;
    left /= sizes[dim];
    if (__builtin_mul_overflow(step, sizes[dim], &step)) step = 0;  // only at the end of a run, where it is not needed
  }
  return strides;
}

Tensor view(const Tensor& self, ListRef<int64_t> size) {
  Dims sizes = whole_shape("view", self, size);
  std::optional<Dims> strides = strides_for(self, sizes);
  if (!strides) {
    fail(ErrorCode::ShapeMismatch, "view: the shape ", self.sizes(), " with the strides ", self.strides(),
         " cannot become ", size, " without a copy.\nUse reshape.");
  }
  return self.view({.sizes = std::move(sizes), .strides = *std::move(strides), .offset = self.storage_offset()});
}

Tensor reshape(const Tensor& self, ListRef<int64_t> shape) {
  const Dims sizes = whole_shape("reshape", self, shape);
  if (std::optional<Dims> strides = strides_for(self, sizes))
    return self.view({.sizes = sizes, .strides = *std::move(strides), .offset = self.storage_offset()});
  return contiguous_on(self.device(), self, self.dtype()).view({.sizes = sizes, .strides = contiguous_strides(sizes)});
}

}  // namespace

void register_reshapes(Library& library) {
  library.def<view>("core::view(Tensor(a) self, int[] size) -> Tensor(a)");
  library.def<reshape>("core::reshape(Tensor(a) self, int[] shape) -> Tensor(a)");
}

}  // namespace keyway::detail
