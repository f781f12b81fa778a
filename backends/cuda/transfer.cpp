#include "transfer.h"

#include <keyway/cuda_error.h>

#include "driver.h"
#include "streams.h"

namespace keyway::cuda {

// A copy between GPUs turns on no peer access. Opening a pool to another GPU with cudaMemPoolSetAccess would be faster,
// but on some drivers cudaMemcpyPeerAsync then writes nothing, and reports no error.
void copy(Queue queue, Place to, Place from, size_t bytes) {
  cudaStream_t stream = stream_of(queue);
  const bool with_host = to.device.is_cpu() || from.device.is_cpu();
  if (!with_host && from.device != to.device) {
    return check(
        cudaMemcpyPeerAsync(to.address(), to.device.index(), from.address(), from.device.index(), bytes, stream),
        "copy between GPUs");
  }
  copy_async(queue, to, from, bytes);
  // CUDA does not promise to have finished reading even pageable memory when an asynchronous copy returns.
  if (with_host) synchronize_stream(stream);
}

std::optional<Buffer> allocate_pinned(size_t bytes) {
  const BesideCaptures relaxed;
  const Driver* driver = find_driver();
  void* data = nullptr;
  // The driver needs a context, which the runtime makes current with a call such as this query.
  capture_of(cudaStreamLegacy);
  if (driver == nullptr || driver->allocate_pinned(&data, bytes, CU_MEMHOSTALLOC_PORTABLE) != CUDA_SUCCESS)
    return std::nullopt;
  return Buffer{.handle = data, .release = [](void* held) { find_driver()->free_pinned(held); }, .context = data};
}

void copy_async(Queue queue, Place to, Place from, size_t bytes) {
  check(cudaMemcpyAsync(to.address(), from.address(), bytes, cudaMemcpyDefault, stream_of(queue)), "copy memory");
}

}  // namespace keyway::cuda
