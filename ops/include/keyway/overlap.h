// Questions about how strided tensors lie in memory.
#pragma once

#include <keyway/tensor.h>

namespace keyway {

// Returns the number of bytes from the start of a dense tensor's first element to the end of its last.
KEYWAY_API int64_t span_of(const Tensor& tensor);
// Whether the tensor has no gaps and no repeats: its elements fill one range of memory, each place once, in some order
// of its dimensions. That is stricter than "dense" elsewhere, which means a strided layout with a storage.
KEYWAY_API bool is_dense(const Tensor& tensor);
// Whether `a` and `b` have one dtype, shape and order of dimensions, with no gaps or repeats, so that copying bytes
// copies one to the other.
KEYWAY_API bool is_laid_out_alike(const Tensor& a, const Tensor& b);
// Whether two of a dense tensor's elements are at one address, as after expand.
KEYWAY_API bool overlaps_itself(const Tensor& tensor);
// Whether the ranges of memory that `a` and `b` span meet. It is quick, but interleaved views may give true although
// they share no element, as do any Meta tensors with elements in one storage. It is false if either has no storage or
// no elements, or if their devices differ.
KEYWAY_API bool may_overlap(const Tensor& a, const Tensor& b);
// Whether some byte belongs both to an element of `a` and to one of `b`. Where may_overlap is true, this can take time
// in proportion to their spans.
KEYWAY_API bool overlaps(const Tensor& a, const Tensor& b);
// Whether `a` and `b` have one dtype and shape, and each element at the same address. Tensors with no elements are the
// same view only if they are the same tensor.
KEYWAY_API bool is_same_view(const Tensor& a, const Tensor& b);

}  // namespace keyway
