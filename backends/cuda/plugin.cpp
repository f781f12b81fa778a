// The CUDA plugin. Loading it makes no CUDA call, so it needs no driver and creates no context.
#include <keyway/core_kernels.h>
#include <keyway/cpu_fallback.h>
#include <keyway/cuda.h>
#include <keyway/plugin.h>
#include <keyway/sparse.h>
#include <keyway/streams.h>

#include "allocator.h"
#include "devices.h"
#include "kernels.h"
#include "streams.h"
#include "transfer.h"

namespace keyway::cuda {
namespace {

constinit std::atomic<TensorTypeId> cuda_id;

Device gpu(int64_t index) { return Device(cuda_id.load(std::memory_order_relaxed), checked_index(index)); }

// A cudaStream_t as one of Keyway's streams, and back. Neither needs the plugin to be loaded.
keyway::Stream from_cuda(Device device, cudaStream_t stream) {
  return launch_stream(stream) == cudaStreamLegacy ? keyway::Stream::default_on(device)
                                                   : keyway::Stream::wrap(device, stream);
}
cudaStream_t to_cuda(const keyway::Stream& stream) {
  return stream.is_default() ? nullptr : static_cast<cudaStream_t>(stream.handle());
}

// NOLINTNEXTLINE(bugprone-exception-escape): cuda::stream_setter has done what could throw
cudaStream_t exchange_stream(int index, cudaStream_t stream) noexcept {
  return to_cuda(set_current_stream(from_cuda(gpu(index), stream)));
}

// What <keyway/cuda.h> calls.
void register_stream_operators(Library& library) {
  library.def("cuda::current_stream(int device_index) -> int",
              [](int64_t index) { return to_handle(to_cuda(keyway::current_stream(gpu(index)))); });
  library.def("cuda::stream_setter(int device_index, int stream) -> int", [](int64_t index, int64_t stream) {
    checked_stream(from_handle(stream));
    set_current_stream(keyway::current_stream(gpu(index)));  // the first change on a thread allocates
    return reinterpret_cast<int64_t>(exchange_stream);
  });
  library.def("cuda::hand_over(Tensor self, int stream) -> ()", [](const Tensor& self, int64_t stream) {
    if (self.device().type() != cuda_id.load(std::memory_order_relaxed) && self.storage()->bytes() != 0)
      fail(ErrorCode::InvalidArgument, "cuda::hand_over: the tensor is on ", self.device(), ", which is not a GPU.");
    keyway::hand_over(self, from_cuda(self.device(), checked_stream(from_handle(stream))));
  });
}

constexpr DeviceRuntime kRuntime = {
    .cache_memory_on = [](void* /*context*/, int device) { return !has_pools(device); },
    .allocate = [](void* /*context*/, Queue queue, size_t bytes) { return allocate(queue, bytes); },
    .copy = [](void* /*context*/, Queue queue, Place to, Place from, size_t bytes) { copy(queue, to, from, bytes); },
    .copies_between_devices = true,
    .hand_over = [](void* /*context*/, Queue queue, const Buffer& buffer) { move_to_stream(buffer, stream_of(queue)); },
    .release_unused = [](void* /*context*/, int device) { release_memory(device); },
    .device_count = [](void* /*context*/) { return gpu_count(); },
    .current_device = current_gpu,
    .set_device = set_gpu,
    .describe = [](void* /*context*/, int device) { return describe_gpu(device); },
    .pow_ulps = 4,
    .allocate_pinned = [](void* /*context*/, int /*device*/, size_t bytes) { return allocate_pinned(bytes); },
    .copy_async = [](void* /*context*/, Queue queue, Place to, Place from,
                     size_t bytes) { copy_async(queue, to, from, bytes); },
};

void register_all(Library& library) {
  const TensorTypeId id = library.backend("CUDA", with_streams(kRuntime));
  cuda_id = id;
  impl_core_kernels<Loops>(library, id);
  impl_copy(library, id, convert);
  register_arithmetic(library);
  register_sum(library, id);
  register_cpu_fallback(library, id, FallbackPolicy::WarnOnce);
  register_sparse_backend(library, "SparseCUDA", id);

  library.def("cuda::device_count() -> int", [] { return int64_t{gpu_count()}; });
  library.def("cuda::release_memory() -> ()", [] {
    for (int device = 0; device < kMaxDevices; ++device) {
      if (memory_stats(gpu(device)).cached_bytes != 0) empty_cache(gpu(device));  // one with no pools
      release_memory(device);
    }
  });
  register_stream_operators(library);
}

}  // namespace
}  // namespace keyway::cuda

KEYWAY_PLUGIN(cuda, library) { keyway::cuda::register_all(library); }
