// The built-in operators that reshape, index and copy dense tensors, with PyTorch's rules. Each function is a call
// through the dispatcher, and works on every dense backend. A negative dimension or index counts from the end.
#pragma once

#include <keyway/tensor.h>
#include <keyway/torch_types.h>

#include <optional>

namespace keyway {
namespace shapes {

// Views, which share the storage of `self`.

// The same elements in row-major order, with another shape in which one size may be -1. An error if no strides give it.
KEYWAY_API Tensor view(const Tensor& self, ListRef<int64_t> size);
// The same bytes as another dtype. If that has another size, the last dimension must have a stride of 1, and is scaled.
KEYWAY_API Tensor view(const Tensor& self, DType dtype);
// Dimension i of the result is dimension dims[i] of `self`.
KEYWAY_API Tensor permute(const Tensor& self, ListRef<int64_t> dims);
// Every `step`th index from `start` up to `end`. Those two are clamped to the dimension, and `step` must be positive.
KEYWAY_API Tensor slice(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
                        std::optional<int64_t> end = {}, int64_t step = 1);
// One index of a dimension, which the result no longer has.
KEYWAY_API Tensor select(const Tensor& self, int64_t dim, int64_t index);
// Removes every dimension of size 1, or those of the given ones that have that size.
KEYWAY_API Tensor squeeze(const Tensor& self);
KEYWAY_API Tensor squeeze(const Tensor& self, int64_t dim);
KEYWAY_API Tensor squeeze(const Tensor& self, ListRef<int64_t> dims);
// Adds a dimension of size 1, which is dimension `dim` of the result.
KEYWAY_API Tensor unsqueeze(const Tensor& self, int64_t dim);

// These copy only if they must, so a write to the result may or may not reach `self`.

// As view, or else a row-major copy.
KEYWAY_API Tensor reshape(const Tensor& self, ListRef<int64_t> shape);
// `self` itself if its elements already fill their memory in that order, or else a copy.
KEYWAY_API Tensor contiguous(const Tensor& self, MemoryFormat memory_format = MemoryFormat::Contiguous);

// These have memory of their own. With no format, the result has the order of dimensions that `self` has, with no gaps.

KEYWAY_API Tensor clone(const Tensor& self, std::optional<MemoryFormat> memory_format = {});
// Uninitialized. What `options` leaves unset is as in `self`.
KEYWAY_API Tensor empty_like(const Tensor& self, TensorOptions options = {},
                             std::optional<MemoryFormat> memory_format = {});
// Row-major, with every bit clear.
KEYWAY_API Tensor zeros(ListRef<int64_t> size, TensorOptions options = {});

}  // namespace shapes

// So keyway::reshape names it, but argument-dependent lookup does not find it in place of a user's own reshape.
using namespace shapes;

}  // namespace keyway
