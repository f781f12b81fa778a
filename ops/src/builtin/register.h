// The kernels that ops/ itself supplies, and their registration.
#pragma once

#include <keyway/library.h>

namespace keyway::detail {

void register_operators(Library& library);
// Each of these defines the operators of one file, with their composite kernels.
void register_copies(Library& library);
void register_factories(Library& library);
void register_reshapes(Library& library);
void register_sparse(Library& library);
void register_sum(Library& library);
void register_views(Library& library);

// A row-major copy that no layer sees.
Tensor contiguous_on(Device device, const Tensor& tensor, DType dtype);
// A view in which each dimension of stride 0 has one element. It broadcasts to the tensor.
Tensor without_repeats(const Tensor& tensor);
// The device that `options` asks for. With none, or with its type but no index, that is the device of `self`.
Device device_for(const Tensor& self, TensorOptions options);

}  // namespace keyway::detail
