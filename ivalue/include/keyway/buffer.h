// A device's memory as its driver knows it: buffers, and places in them.
#pragma once

#include <keyway/tensor.h>

#include <cstddef>

namespace keyway {

// One allocation that a device's driver has made, with the function that frees it. The struct frees nothing itself.
struct Buffer {
  // The driver's name for the allocation: an address or any other value, as the backend's BufferKind says.
  void* handle = nullptr;
  // Frees the buffer. It may run on any thread, and perhaps after the backend's plugin was unloaded. It must not throw.
  // If it is null, Keyway frees nothing.
  void (*release)(void* context) = nullptr;
  // The argument of `release`.
  void* context = nullptr;
};

// What a backend's `Buffer::handle` is: an address, or a value that only its driver understands.
enum class BufferKind : uint8_t {
  // A buffer's handle is its address, and never null. Tensor::raw_data() gives real addresses.
  Pointer,
  // A handle is any value, null included, such as a cl_mem or an offset into the device's memory. Tensor::raw_data()
  // gives addresses that Keyway has made up and nobody may read, and place_of turns one into a handle and an offset.
  Handle,
};

// A byte of some device's memory. On the CPU, and where buffers are pointers, `handle` is its address and the offset 0.
struct Place {
  // Returns `handle` plus `offset`. This is valid only where buffers are pointers, or handles that are numbered by the
  // byte.
  void* address() const { return static_cast<std::byte*>(handle) + offset; }

  // The device whose memory holds the byte.
  Device device;
  // The handle of the buffer that holds the byte, or the byte's own address on the CPU and where buffers are pointers.
  void* handle = nullptr;
  // The distance in bytes from `handle`.
  size_t offset = 0;
};

// Returns the Place of an address on `device`, such as a LoopPlan holds. Where buffers are handles, it is an error if
// the address is not null and no live buffer has it.
KEYWAY_API Place place_of(const void* address, Device device);
// Returns the Place of the tensor's first element. A tensor with no elements may have no buffer, and then the handle is
// null. It is an error if the tensor has no storage or is on Meta.
inline Place place_of(const Tensor& tensor) { return place_of(tensor.raw_data(), tensor.device()); }

// Turns `bytes` of a buffer that you allocated into a Memory for Tensor::wrap, on a backend whose buffers are handles.
// The result takes over the buffer, unless this throws. Wrap a buffer once, since Keyway takes two such Memories for
// different memory.
KEYWAY_API Memory wrap_buffer(Buffer buffer, size_t bytes);

// A copy of `planes` planes, each of `rows` rows of `width` bytes, that leaves the bytes between the rows alone. Each
// of the three is at least 1.
struct PitchedCopy {
  // Where the rows of a copy's source or destination lie.
  struct Side {
    // The first byte of the first row.
    Place start;
    // The bytes from the start of one row to the start of the next. It is at least the copy's `width`.
    size_t row_pitch = 0;
    // The bytes from the start of one plane to the start of the next. It is a multiple of `row_pitch`, and at least the
    // copy's `rows` times it.
    size_t plane_pitch = 0;
  };

  // The destination.
  Side to;
  // The source.
  Side from;
  // The number of bytes to copy in each row.
  size_t width = 0;
  // The number of rows in each plane.
  size_t rows = 1;
  // The number of planes.
  size_t planes = 1;
};

namespace detail {

bool has_pitched_copy(Device device);
// On the current stream. One side is a device that has such a copy, and the other is that device or the CPU.
void copy_pitched(const PitchedCopy& copy);

}  // namespace detail
}  // namespace keyway
