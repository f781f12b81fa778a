#include <keyway/overlap.h>

#include <vector>

#include "meta/dim_order.h"

namespace keyway {
namespace {

// Whether each dimension steps over everything inside it.
bool is_nested(const Tensor& tensor) {
  int64_t reach = 0;
  for (const size_t dim : detail::DimOrder({tensor}, tensor.sizes().size())) {
    if (tensor.sizes()[dim] == 1) continue;
    if (tensor.strides()[dim] <= reach) return false;
    reach += (tensor.sizes()[dim] - 1) * tensor.strides()[dim];
  }
  return true;
}

// Marks the places of the elements from `dim` on, and returns true at the first that was marked already.
bool repeats(const Tensor& tensor, size_t dim, int64_t offset, std::vector<bool>& seen) {
  if (dim == tensor.sizes().size()) {
    const bool before = seen[static_cast<size_t>(offset)];
    seen[static_cast<size_t>(offset)] = true;
    return before;
  }
  for (int64_t i = 0; i < tensor.sizes()[dim]; ++i) {
    if (repeats(tensor, dim + 1, offset + (i * tensor.strides()[dim]), seen)) return true;
  }
  return false;
}

bool step_alike(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.sizes() != b.sizes()) return false;
  for (size_t dim = 0; dim < a.sizes().size(); ++dim) {
    if (a.sizes()[dim] != 1 && a.strides()[dim] != b.strides()[dim]) return false;
  }
  return true;
}

}  // namespace

int64_t span_of(const Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor.numel() * element_size(tensor.dtype());
  return storage_bytes(tensor.geometry(), tensor.dtype()) - (tensor.storage_offset() * element_size(tensor.dtype()));
}

bool is_dense(const Tensor& tensor) {
  return tensor.is_contiguous() ||
         (span_of(tensor) == tensor.numel() * element_size(tensor.dtype()) && is_nested(tensor));
}

bool is_laid_out_alike(const Tensor& a, const Tensor& b) { return step_alike(a, b) && is_dense(a); }

bool overlaps_itself(const Tensor& tensor) {
  if (tensor.is_contiguous() || is_nested(tensor)) return false;
  const int64_t places = span_of(tensor) / element_size(tensor.dtype());
  if (places < tensor.numel()) return true;
  // The test below costs a bit for each place. Only a Meta tensor can have this many with no memory to match.
  if (tensor.device().is_meta() && places > (int64_t{1} << 30)) return true;
  std::vector<bool> seen(static_cast<size_t>(places));
  return repeats(tensor, 0, 0, seen);
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (!a.has_storage() || !b.has_storage() || a.device() != b.device() || a.numel() == 0 || b.numel() == 0)
    return false;
  if (a.device().is_meta()) return a.storage() == b.storage();
  // By address, since two storages may wrap the same outside memory.
  const auto start_a = reinterpret_cast<uintptr_t>(a.raw_data());
  const auto start_b = reinterpret_cast<uintptr_t>(b.raw_data());
  return start_a <= start_b ? start_b - start_a < static_cast<uintptr_t>(span_of(a))
                            : start_a - start_b < static_cast<uintptr_t>(span_of(b));
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  if (a.is_same(b)) return true;
  if (!may_overlap(a, b) || !step_alike(a, b)) return false;
  return a.device().is_meta() ? a.storage_offset() == b.storage_offset() : a.raw_data() == b.raw_data();
}

}  // namespace keyway
