// A device's memory as its driver knows it: buffers, and places in them.
#pragma once

#include <keyway/tensor.h>

#include <cstddef>

namespace keyway {

// One allocation of a driver's. `release(context)` frees it, on any thread and perhaps after the backend's plugin was
// unloaded; it must not throw.
struct Buffer {
  void* handle = nullptr;
  void (*release)(void* context) = nullptr;
  void* context = nullptr;
};

enum class BufferKind : uint8_t {
  // A buffer's handle is its address, and never null. Tensor::raw_data() gives real addresses.
  Pointer,
  // A handle is any value, null included, such as a cl_mem or an offset into the device's memory. Tensor::raw_data()
  // gives addresses that Keyway has made up and nobody may read, and place_of turns one into a handle and an offset.
  Handle,
};

// A byte of some device's memory. On the CPU, and where buffers are pointers, `handle` is its address and the offset 0.
struct Place {
  // Only where buffers are pointers, or handles that are numbered by the byte.
  void* address() const { return static_cast<std::byte*>(handle) + offset; }

  Device device;
  void* handle = nullptr;
  size_t offset = 0;
};

// The place of an address on `device`, such as a LoopPlan holds. An error if no live buffer has that address.
KEYWAY_API Place place_of(const void* address, Device device);
// The place of the first element. A tensor with no elements may have no buffer, and then the handle is null.
inline Place place_of(const Tensor& tensor) { return place_of(tensor.raw_data(), tensor.device()); }

// For Tensor::wrap on a backend whose buffers are handles: `bytes` of a buffer that you allocated. It takes over the
// buffer, unless it throws. Wrap a buffer once, since Keyway takes two such Memories for different memory.
KEYWAY_API Memory wrap_buffer(Buffer buffer, size_t bytes);

// A copy of `planes` planes, each of `rows` rows of `width` bytes, that leaves the bytes between the rows alone. Each
// of the three is at least 1.
struct PitchedCopy {
  // The pitches are in bytes. That of rows is at least the width. That of planes is a multiple of it, and at least
  // `rows` times it.
  struct Side {
    Place start;
    size_t row_pitch = 0;
    size_t plane_pitch = 0;
  };

  Side to;
  Side from;
  size_t width = 0;
  size_t rows = 1;
  size_t planes = 1;
};

namespace detail {

bool has_pitched_copy(Device device);
// On the current stream. One side is a device that has such a copy, and the other is that device or the CPU.
void copy_pitched(const PitchedCopy& copy);

}  // namespace detail
}  // namespace keyway
