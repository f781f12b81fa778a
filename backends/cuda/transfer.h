// Copies of bytes to, from and between GPUs.
#pragma once

#include <keyway/device_runtime.h>

namespace keyway::cuda {

// These implement the functions of DeviceRuntime that have their names.
void copy(Queue queue, Place to, Place from, size_t bytes);
std::optional<Buffer> allocate_pinned(size_t bytes);
void copy_async(Queue queue, Place to, Place from, size_t bytes);

}  // namespace keyway::cuda
