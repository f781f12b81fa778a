// Tensors on their way between PyTorch and Keyway, and the memory and threads that PyTorch lends to a kernel.
#pragma once

#include <keyway/detail/framework.h>

#include "stable_abi.h"

namespace keyway::pytorch {

// Returns a tensor over the memory of `handle`, which it takes over even if it throws.
Tensor from_torch(TorchTensor* handle, bool is_written);

// For an argument that a kernel has kept after its call: makes it hold its memory even if PyTorch gives the tensor
// other memory, as `tensor.data = ...` does.
void hold_memory(const Tensor& argument);

// Returns a new handle with the values of `tensor`, which shares memory with nothing else and has no gaps. There is no
// copy if `tensor` is like that already, is the only handle to it, and was allocated under lending_framework().
TorchTensor* to_torch(const Tensor& tensor, bool must_be_contiguous);

// While this is a thread's framework, its new tensors are in PyTorch's memory and its loops run on PyTorch's threads.
detail::Framework& lending_framework();

}  // namespace keyway::pytorch
