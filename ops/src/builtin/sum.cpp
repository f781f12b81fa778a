// sum_to_size, as a tree of the backend's additions. The tree depends on the shape alone, so every backend, layout and
// thread count gives the same bits. docs/operators.md describes it, and the CPU plugin's kernel follows it too.
#include <keyway/ops.h>

#include <bit>

#include "builtin/register.h"

namespace keyway::detail {
namespace {

Tensor slice(const Tensor& tensor, size_t dim, int64_t begin, int64_t length) {
  Geometry geometry = tensor.geometry();
  geometry.sizes[dim] = length;
  geometry.offset += begin * geometry.strides[dim];
  return tensor.view(std::move(geometry));
}

Tensor halve(const Tensor& tensor, size_t dim) {
  const int64_t size = tensor.sizes()[dim];
  const auto half = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)) / 2);
  const int64_t pairs = size - half;
  Tensor paired = add(slice(tensor, dim, 0, pairs), slice(tensor, dim, half, pairs));
  if (pairs == half) return paired;
  Tensor sums = allocate_like(slice(tensor, dim, 0, half), tensor.dtype(), tensor.device());
  copy_values(slice(sums, dim, 0, pairs), paired);
  copy_values(slice(sums, dim, pairs, half - pairs), slice(tensor, dim, pairs, half - pairs));
  return sums;
}

Tensor sum_kernel(const Tensor& self, ListRef<int64_t> size) {
  if (is_storage_dtype(self.dtype())) fail_no_arithmetic(self.dtype(), "sum_to_size");
  if (!broadcasts_to(size, self.sizes()))
    fail(ErrorCode::ShapeMismatch, "sum_to_size: the shape ", size, " does not broadcast to ", self.sizes(), ".");
  Tensor result = keyway::empty(size, TensorOptions(sum_type(self.dtype())).device(self.device()));
  if (self.numel() == 0) return keyway::fill_(result, 0);
  Tensor sums = keyway::to(self.alias(), compute_type(result.dtype()));
  const size_t added = self.sizes().size() - size.size();
  for (size_t dim = 0; dim < self.sizes().size(); ++dim) {
    while (sums.sizes()[dim] != (dim < added ? 1 : size[dim - added])) sums = halve(sums, dim);
  }
  copy_values(result, sums.view({.sizes = size,
                                 .strides = ListRef<int64_t>(sums.strides().subspan(added)),
                                 .offset = sums.storage_offset()}));
  return result;
}

}  // namespace

void register_sum(Library& library) { library.def<sum_kernel>("core::sum_to_size(Tensor self, int[] size) -> Tensor"); }

}  // namespace keyway::detail
