// The streams of <keyway/streams.h>, for code that holds a cudaStream_t. It needs no CUDA header or library: each
// function calls an operator of the plugin, which must be loaded. docs/devices.md has the rules.
#pragma once

#include <keyway/operator.h>

#include <bit>
#include <cstdint>

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points at one

namespace keyway::cuda {

// A cudaStream_t. Null is a device's legacy default stream.
using Stream = CUstream_st*;

// In operators, a stream is an int.
inline int64_t to_handle(Stream stream) { return std::bit_cast<int64_t>(stream); }
inline Stream from_handle(int64_t handle) { return std::bit_cast<Stream>(handle); }

// Where the calling thread queues its work on the GPU of that index. It begins as the legacy default stream.
inline Stream current_stream(int device_index) {
  static const auto kOp = find_op("cuda::current_stream").typed<int64_t(int64_t)>();
  return from_handle(kOp.redispatch_unboxed(kCPU, device_index));
}

// The same stream with cudaStreamLegacy in place of null, for a call to CUDA. In code that is built with
// `--default-stream per-thread`, null would mean another stream.
inline Stream launch_stream(Stream stream) { return stream != nullptr ? stream : from_handle(1); }

// Makes `stream`, which belongs to the GPU of that index, the calling thread's until the end of the scope.
class [[nodiscard]] StreamGuard {
 public:
  StreamGuard(int device_index, Stream stream)
      : exchange_(checked_exchange(device_index, stream)),
        index_(device_index),
        previous_(exchange_(device_index, stream)) {}
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
  ~StreamGuard() { exchange_(index_, previous_); }

 private:
  // A plain function, so that the guard can end after the plugin was unloaded.
  using Exchange = Stream (*)(int, Stream) noexcept;

  static Exchange checked_exchange(int device_index, Stream stream) {
    static const auto kOp = find_op("cuda::stream_setter").typed<int64_t(int64_t, int64_t)>();
    return std::bit_cast<Exchange>(kOp.redispatch_unboxed(kCPU, device_index, to_handle(stream)));
  }

  Exchange exchange_;
  int index_;
  Stream previous_;
};

// A storage belongs to one stream, at first the one that was current when it was allocated, and is freed in that
// stream's order. This makes `stream` wait for the work queued so far on that one, and gives it the storage.
inline void hand_over(const Tensor& tensor, Stream stream) {
  static const auto kOp = find_op("cuda::hand_over").typed<void(const Tensor&, int64_t)>();
  kOp.redispatch_unboxed(kCPU, tensor, to_handle(stream));
}

}  // namespace keyway::cuda
