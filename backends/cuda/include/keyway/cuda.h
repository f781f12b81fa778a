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

// Returns `stream` as the int that stands for it in an operator's arguments and results. from_handle undoes it.
inline int64_t to_handle(Stream stream) { return std::bit_cast<int64_t>(stream); }
// Returns the stream for which the int `handle` stands in an operator's arguments and results. It undoes to_handle.
inline Stream from_handle(int64_t handle) { return std::bit_cast<Stream>(handle); }

// Returns the stream on which the calling thread queues its work for the GPU `device_index`. It begins as null, the
// legacy default stream. The caller does not own it. It is an error if the CUDA plugin is not loaded.
inline Stream current_stream(int device_index) {
  static const auto kOp = find_op("cuda::current_stream").typed<int64_t(int64_t)>();
  return from_handle(kOp.redispatch_unboxed(kCPU, device_index));
}

// Returns `stream` with cudaStreamLegacy in place of null, for a call to CUDA. In code that is built with
// `--default-stream per-thread`, null would mean another stream.
inline Stream launch_stream(Stream stream) { return stream != nullptr ? stream : from_handle(1); }

// Makes a stream the calling thread's current one for a GPU until the end of the scope, and then restores the one
// before. It must end on the thread that made it.
class [[nodiscard]] StreamGuard {
 public:
  // Makes `stream`, which must belong to the GPU `device_index`, current for it. The caller still owns the stream. It
  // is an error if the CUDA plugin is not loaded, or if `stream` is cudaStreamPerThread.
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

// Gives the storage of `tensor` to `stream`. A storage belongs to one stream, at first the one that was current when it
// was allocated, and is freed in that stream's order. This makes `stream` wait for the work queued so far on that one,
// and then own the storage. It is an error if the CUDA plugin is not loaded, if the tensor has memory that is not on a
// GPU, or if `stream` is cudaStreamPerThread.
inline void hand_over(const Tensor& tensor, Stream stream) {
  static const auto kOp = find_op("cuda::hand_over").typed<void(const Tensor&, int64_t)>();
  kOp.redispatch_unboxed(kCPU, tensor, to_handle(stream));
}

}  // namespace keyway::cuda
