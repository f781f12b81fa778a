// Pinned memory: host memory that a device can copy to and from while the host goes on. docs/devices.md has the rules.
#pragma once

#include <keyway/streams.h>

namespace keyway {

// Returns a contiguous CPU tensor with uninitialized elements, in memory that is pinned for the backend of `device`.
// Where that backend has no pinned memory, or none left, it is an ordinary CPU tensor. Its storage cannot grow.
KEYWAY_API Tensor empty_pinned(ListRef<int64_t> sizes, DType dtype, Device device);
// Whether `tensor`, or the tensor that it is a view of, is in memory that is pinned for the backend of `device`.
KEYWAY_API bool is_pinned(const Tensor& tensor, Device device);

// Copies `from` to `to` on the device's current stream, and returns an event for the end of the copy. One tensor is on
// the CPU and the other on a device. They must be contiguous and have the same shape and dtype.
//
// If the CPU tensor is pinned for that device, this returns at once. Until the event is done, do not write to that
// tensor, nor read it if it is `to`. You may drop it: Keyway keeps its memory until the copy is done. Any other CPU
// tensor may be used as soon as this returns.
KEYWAY_API Event copy_async(const Tensor& to, const Tensor& from);

}  // namespace keyway
