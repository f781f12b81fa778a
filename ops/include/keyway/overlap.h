// Questions about how strided tensors lie in memory.
#pragma once

#include <keyway/tensor.h>

namespace keyway {

// The bytes from its first element to the end of its last.
KEYWAY_API int64_t span_of(const Tensor& tensor);
// Whether its elements fill one range of memory, each place once, in some order of its dimensions.
KEYWAY_API bool is_dense(const Tensor& tensor);
// Whether both are dense, with one dtype, shape and order, so that copying bytes copies one to the other.
KEYWAY_API bool is_laid_out_alike(const Tensor& a, const Tensor& b);
// Whether two of its elements are at one address.
KEYWAY_API bool overlaps_itself(const Tensor& tensor);
// Whether the ranges that they span meet. Interleaved views may give true although they share no element.
KEYWAY_API bool may_overlap(const Tensor& a, const Tensor& b);
// Whether a byte belongs to an element of each. Where may_overlap is true, this can take time in proportion to their
// spans.
KEYWAY_API bool overlaps(const Tensor& a, const Tensor& b);
// Whether they have one dtype and shape, and each element at the same address.
KEYWAY_API bool is_same_view(const Tensor& a, const Tensor& b);

}  // namespace keyway
