// The kernels that ops/ itself supplies, and their registration.
#pragma once

#include <keyway/library.h>

#include <optional>

namespace keyway::detail {

void register_operators(Library& library);
// sparse_kernels.cpp
void register_sparse(Library& library);

// A row-major copy that no layer sees.
Tensor contiguous_on(Device device, const Tensor& tensor, DType dtype);

// The composite kernels of the supporting operators.
namespace generic {

// copy.cpp
Tensor copy_(const Tensor& self, const Tensor& src);
Tensor to(const Tensor& self, TensorOptions options);
Tensor fill_(const Tensor& self, const Scalar& value);

// sum.cpp
Tensor sum_to_size(const Tensor& self, ListRef<int64_t> size);

// shapes.cpp
Tensor empty(ListRef<int64_t> size, TensorOptions options);
Tensor resize_(const Tensor& self, ListRef<int64_t> size);
Tensor as_strided(const Tensor& self, ListRef<int64_t> size, ListRef<int64_t> stride, std::optional<int64_t> offset);
Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1);
Tensor expand(const Tensor& self, ListRef<int64_t> size);

}  // namespace generic
}  // namespace keyway::detail
