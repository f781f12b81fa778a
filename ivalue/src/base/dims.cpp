#include <absl/strings/str_join.h>
#include <keyway/dims.h>
#include <keyway/error.h>

#include <algorithm>

namespace keyway {

std::string to_string(ListRef<int64_t> values) { return concat("[", absl::StrJoin(values, ", "), "]"); }

int64_t* Dims::allocate(size_t rank) {
  if (rank > kMaxRank)
    fail_unnamed(ErrorCode::Limit, "A tensor cannot have ", rank, " dimensions: the limit is ", kMaxRank, ".");
  return new int64_t[rank]();
}

Dims contiguous_strides(ListRef<int64_t> sizes) {
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    strides[dim] = stride;
    if (__builtin_mul_overflow(stride, std::max<int64_t>(sizes[dim], 1), &stride)) {
      fail_unnamed(ErrorCode::Limit, "The shape ", sizes, " is too large: the limit is what fits in int64 bytes.");
    }
  }
  return strides;
}

}  // namespace keyway
