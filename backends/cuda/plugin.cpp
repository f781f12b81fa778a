// The CUDA plugin. Loading it makes no CUDA call, so it needs no driver and creates no context.
#include <keyway/core_kernels.h>
#include <keyway/cpu_fallback.h>
#include <keyway/cuda.h>
#include <keyway/loop_plan.h>
#include <keyway/overlap.h>
#include <keyway/plugin.h>
#include <keyway/sparse.h>

#include "allocator.h"
#include "kernels.h"
#include "streams.h"
#include "transfer.h"

namespace keyway::cuda {
namespace {

constinit std::atomic<TensorTypeId> cuda_id;

bool on_gpu(const Tensor& tensor) { return tensor.device().type() == cuda_id.load(std::memory_order_relaxed); }

// It reports bad arguments, moves dense data as bytes, and converts on the host.
Tensor generic_copy(const Tensor& self, const Tensor& src) {
  static const OperatorHandle kCopy = find_op("core::copy_");
  IValue result[1];
  kCopy.redispatch_composite(BorrowedArgs(self, src), result);
  return self;
}

// A dense tensor like `like`, on the GPU of `src`, with the values of `src`.
Tensor converted(const Tensor& src, const Tensor& like) {
  const DeviceGuard guard(src.device());
  Tensor staged = allocate_like(like, like.dtype(), src.device());
  convert(staged, src);
  return staged;
}

// Whatever a GPU can convert or lay out, it does, so that only a copy to the host waits.
Tensor copy_kernel(const Tensor& self, const Tensor& src) {
  if (!on_gpu(self) || self.numel() == 0 || src.device().is_meta() || !broadcasts_to(src.sizes(), self.sizes()) ||
      overlaps_itself(self) || is_same_view(self, src) ||
      (self.dtype() != src.dtype() && !is_convertible(std::max(self.dtype(), src.dtype())))) {
    return generic_copy(self, src);
  }
  const bool is_constant = is_host_constant(src);
  const bool overlap = may_overlap(self, src);
  if (!is_constant && !overlap && is_laid_out_alike(self, src)) return generic_copy(self, src);
  if (is_constant || src.device() == self.device()) {
    convert(self, overlap ? converted(src, self) : src);
  } else if (!is_dense(self)) {
    convert(self, copy_kernel(allocate_like(self, self.dtype(), self.device()), src));
  } else {
    generic_copy(self, on_gpu(src) ? converted(src, self) : src);
  }
  return self;
}

void register_all(Library& library) {
  const TensorTypeId id = library.backend(
      "CUDA", {.allocate = allocate, .copy = copy, .current_device = current_device, .set_device = set_device});
  cuda_id = id;
  impl_core_kernels<Loops>(library, id);
  register_arithmetic(library);
  library.impl<copy_kernel>("core::copy_", id);
  register_cpu_fallback(library, id, FallbackPolicy::WarnOnce);
  register_sparse_backend(library, "SparseCUDA", id);

  library.def("cuda::device_count() -> int", [] { return int64_t{device_count()}; });
  library.def<release_memory>("cuda::release_memory() -> ()");
  // What <keyway/cuda.h> calls.
  library.def("cuda::current_stream(int device_index) -> int",
              [](int64_t index) { return to_handle(thread_stream(checked_index(index))); });
  library.def("cuda::stream_setter(int device_index, int stream) -> int", [](int64_t index, int64_t stream) {
    checked_index(index);
    checked_stream(stream);
    return reinterpret_cast<int64_t>(exchange_stream);
  });
  library.def("cuda::hand_over(Tensor self, int stream) -> ()",
              [](const Tensor& self, int64_t stream) { move_to_stream(*self.storage(), checked_stream(stream)); });
}

}  // namespace
}  // namespace keyway::cuda

KEYWAY_PLUGIN(cuda, library) { keyway::cuda::register_all(library); }
