// The built-in operators that reshape, index and copy dense tensors, with PyTorch's rules. Each function is a call
// through the dispatcher, and works on every dense backend. A negative dimension or index counts from the end.
#pragma once

#include <keyway/tensor.h>
#include <keyway/torch_types.h>

#include <optional>

namespace keyway {
namespace shapes {

// Returns a view that shares the storage of `self`, with the same elements in row-major order and the shape `size`, in
// which one size may be -1. It is an error if the number of elements differs, or if no strides give that shape.
KEYWAY_API Tensor view(const Tensor& self, ListRef<int64_t> size);
// Returns a view of the bytes of `self` as another dtype. If that has another size, the last dimension must have a
// stride of 1, and is scaled. It is an error if the sizes, strides, offset or alignment do not suit the new dtype.
KEYWAY_API Tensor view(const Tensor& self, DType dtype);
// Returns a view that shares the storage of `self`, whose dimension i is dimension `dims[i]` of `self`. It is an error
// unless `dims` names each dimension once. A negative one counts from the end.
KEYWAY_API Tensor permute(const Tensor& self, ListRef<int64_t> dims);
// Returns a view that shares the storage of `self`, with every `step`th index of dimension `dim` from `start` up to,
// but not including, `end`. Those two default to the whole dimension, count from its end if negative, and are clamped
// to it. A `step` that is not positive is an error.
KEYWAY_API Tensor slice(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
                        std::optional<int64_t> end = {}, int64_t step = 1);
// Returns a view that shares the storage of `self`, at one `index` of dimension `dim`, which the result no longer has.
// Either counts from the end if negative, and is an error if out of range.
KEYWAY_API Tensor select(const Tensor& self, int64_t dim, int64_t index);
// Returns a view that shares the storage of `self`, without any dimension of size 1, or without those of the given
// dimensions that have that size. A dimension that is out of range or given twice is an error.
KEYWAY_API Tensor squeeze(const Tensor& self);
KEYWAY_API Tensor squeeze(const Tensor& self, int64_t dim);
KEYWAY_API Tensor squeeze(const Tensor& self, ListRef<int64_t> dims);
// Returns a view that shares the storage of `self`, with a new dimension of size 1, which is dimension `dim` of the
// result. A negative `dim` counts from the end, and one out of range is an error.
KEYWAY_API Tensor unsqueeze(const Tensor& self, int64_t dim);

// As view with a shape, but returns a row-major copy where no strides give `shape`. So a write to the result may or may
// not reach `self`.
KEYWAY_API Tensor reshape(const Tensor& self, ListRef<int64_t> shape);
// Returns `self` itself if its elements already fill their memory in the order `memory_format`, or else a copy in that
// order. So a write to the result may or may not reach `self`. It is an error if the format needs another number of
// dimensions, or is Preserve and `self` is not contiguous.
KEYWAY_API Tensor contiguous(const Tensor& self, MemoryFormat memory_format = MemoryFormat::Contiguous);

// Returns a copy of `self` in memory of its own, with no gaps. With no format, or Preserve, it has the order of
// dimensions that `self` has. A format that needs another number of dimensions is an error.
KEYWAY_API Tensor clone(const Tensor& self, std::optional<MemoryFormat> memory_format = {});
// Returns a new, uninitialized tensor with the shape of `self` and no gaps. What `options` leaves unset is as in
// `self`. With no format, or Preserve, it has the order of dimensions that `self` has.
KEYWAY_API Tensor empty_like(const Tensor& self, TensorOptions options = {},
                             std::optional<MemoryFormat> memory_format = {});
// Returns a new row-major tensor of shape `size`, with every bit clear.
KEYWAY_API Tensor zeros(ListRef<int64_t> size, TensorOptions options = {});

}  // namespace shapes

// So keyway::reshape names it, but argument-dependent lookup does not find it in place of a user's own reshape.
using namespace shapes;

}  // namespace keyway
