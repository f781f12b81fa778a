#include "transfer.h"

#include <keyway/cuda_error.h>

#include "streams.h"

namespace keyway::cuda {
namespace {

// The driver copies pageable memory aside before it returns, but reads pinned memory later.
bool is_pageable(const void* host) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, host), "inspect a pointer");
  return attributes.type == cudaMemoryTypeUnregistered;
}

}  // namespace

void copy(Queue queue, Place to, Place from, size_t bytes) {
  cudaStream_t stream = stream_of(queue);
  if (to.device.is_cpu() || from.device.is_cpu()) {
    if (capture_of(stream) != 0) {
      fail(ErrorCode::InvalidArgument, "A copy from ", from.device, " to ", to.device,
           " cannot be captured in a CUDA graph: its host memory may be gone when the graph runs.");
    }
  } else if (from.device != to.device) {
    return check(
        cudaMemcpyPeerAsync(to.address(), to.device.index(), from.address(), from.device.index(), bytes, stream),
        "copy between GPUs");
  }
  check(cudaMemcpyAsync(to.address(), from.address(), bytes, cudaMemcpyDefault, stream), "copy memory");
  if (to.device.is_cpu() || (from.device.is_cpu() && !is_pageable(from.address()))) {
    check(cudaStreamSynchronize(stream), "finish the queued work");
  }
}

}  // namespace keyway::cuda
