#include "tensors.h"

#include <keyway/meta.h>
#include <keyway/ops.h>
#include <keyway/overlap.h>
#include <keyway/parallel.h>

#include <mutex>

namespace keyway::pytorch {
namespace {

void release_argument(void* handle) { abi().delete_tensor.succeeds(static_cast<TorchTensor*>(handle)); }
// A storage with this function has memory that PyTorch allocated for it alone.
void release_allocation(void* handle) { release_argument(handle); }

using OwnedTensor = std::unique_ptr<TorchTensor, decltype([](TorchTensor* handle) { release_argument(handle); })>;

Geometry geometry_of(TorchTensor* handle) {
  const auto dim = static_cast<size_t>(abi().dim(handle));
  return {.sizes = ListRef<int64_t>(abi().sizes(handle), dim), .strides = ListRef<int64_t>(abi().strides(handle), dim)};
}

OwnedTensor empty_in_torch(const Geometry& geometry, DType dtype, Device device) {
  const TorchDevice place = number_of(device);
  TorchTensor* handle = nullptr;
  if (!abi().empty.succeeds(std::ssize(geometry.sizes), geometry.sizes.data(), geometry.strides.data(),
                            number_of(dtype), place.type, place.index, &handle)) {
    fail_unnamed(ErrorCode::OutOfMemory, "Out of memory: PyTorch cannot allocate ", storage_bytes(geometry, dtype),
                 " bytes on ", device, ".");
  }
  return OwnedTensor(handle);
}

// Another tensor on the storage of `handle`, which begins at the same element.
OwnedTensor reinterpreted(TorchTensor* handle, const Geometry& geometry, DType dtype) {
  TorchTensor* view = nullptr;
  abi().reinterpret(handle, 0, number_of(dtype), std::ssize(geometry.sizes), geometry.sizes.data(),
                    geometry.strides.data(), &view);
  return OwnedTensor(view);
}

int64_t count_threads() noexcept {
  uint32_t count = 1;
  abi().thread_count.succeeds(&count);
  return count;
}

void run_on_torch_threads(int64_t begin, int64_t end, int64_t grain, RangeFunction body);

// It allocates nothing, since one of PyTorch's workers would do that on the wrong stream.
class ThreadsOnly : public detail::Framework {
 public:
  ThreadsOnly() {
    executor = run_on_torch_threads;
    thread_count = count_threads;
  }
};

class ThreadsAndMemory final : public ThreadsOnly {
 public:
  Memory allocate(Storage& storage, const Geometry& geometry, DType dtype) override {
    const Device device = storage.device();
    if (geometry.offset != 0 || (!device.is_cpu() && device.type().name() != "CUDA")) return {};
    OwnedTensor handle = empty_in_torch(geometry, dtype, device);
    void* data = abi().data_to_write(handle.get());
    return {.data = data, .release = release_allocation, .context = handle.release()};
  }
};

// PyTorch would keep only the message of an exception that left `body`.
void run_on_torch_threads(int64_t begin, int64_t end, int64_t grain, RangeFunction body) {
  struct Loop {
    RangeFunction body;
    std::mutex mutex{};
    std::exception_ptr failure{};
  } loop{.body = body};
  const auto run = [](int64_t from, int64_t to, void* context) {
    Loop& shared = *static_cast<Loop*>(context);
    ThreadsOnly threads;
    const detail::FrameworkGuard nested(&threads);
    try {
      shared.body(from, to);
    } catch (...) {
      const std::lock_guard lock(shared.mutex);
      if (!shared.failure) shared.failure = std::current_exception();
    }
  };
  abi().parallel_for(begin, end, grain, run, &loop);
  if (loop.failure) std::rethrow_exception(loop.failure);
}

}  // namespace

Tensor from_torch(TorchTensor* handle, bool is_written) {
  const StableAbi& torch = abi();
  OwnedTensor owned(handle);
  if (!torch.is_defined(handle)) return {};
  if (torch.layout(handle) != torch.strided)
    fail_unnamed(ErrorCode::InvalidArgument, "Only PyTorch's dense tensors can be passed. Call to_dense first.");
  const DType dtype = to_dtype(torch.dtype(handle));
  const int32_t device_type = torch.device_type(handle);
  const Device device =
      device_type == torch.cpu ? Device() : to_device({.index = torch.device_index(handle), .type = device_type});
  void* data = is_written ? torch.data_to_write(handle) : torch.data_to_read(handle);
  if (!is_written && reinterpret_cast<intptr_t>(data) % element_size(dtype) != 0)
    return from_torch(torch.clone(handle), false);
  Tensor tensor =
      Tensor::wrap({.data = data, .release = release_argument, .context = handle}, geometry_of(handle), dtype, device);
  std::ignore = owned.release();
  // A storage can be shrunk under its tensors, which is how offloading frees it.
  const int64_t bytes = tensor.storage()->bytes();
  if (bytes != 0 && (torch.offset(handle) * element_size(dtype)) + bytes > torch.storage_bytes(handle))
    fail_unnamed(ErrorCode::InvalidArgument, "A PyTorch tensor's storage does not hold its elements.");
  return tensor;
}

void hold_memory(const Tensor& argument) {
  const Memory& memory = argument.storage()->memory();
  if (memory.release != release_argument) return;
  auto* handle = static_cast<TorchTensor*>(memory.context);
  abi().assign(reinterpreted(handle, {.sizes = {0}, .strides = {1}}, DType::UInt8).get(), handle);
}

TorchTensor* to_torch(const Tensor& tensor, bool must_be_contiguous) {
  const Storage& storage = *tensor.storage();
  const bool is_alone =
      storage.memory().release == release_allocation && storage.use_count() == 1 && tensor.use_count() == 1;
  if (is_alone && storage.bytes() == tensor.numel() * tensor.element_size() &&
      (tensor.is_contiguous() || (!must_be_contiguous && is_dense(tensor)))) {
    auto* handle = static_cast<TorchTensor*>(storage.memory().context);
    const bool is_unchanged =
        abi().dtype(handle) == number_of(tensor.dtype()) && geometry_of(handle) == tensor.geometry();
    return is_unchanged ? abi().new_handle(handle) : reinterpreted(handle, tensor.geometry(), tensor.dtype()).release();
  }
  const Geometry geometry = must_be_contiguous
                                ? Geometry{.sizes = tensor.sizes(), .strides = contiguous_strides(tensor.sizes())}
                                : allocate_like(tensor, tensor.dtype(), Device(kMeta)).geometry();
  OwnedTensor copy = empty_in_torch(geometry, tensor.dtype(), tensor.device());
  if (!tensor.device().is_meta()) copy_values(from_torch(abi().new_handle(copy.get()), true), tensor);
  return copy.release();
}

detail::Framework& lending_framework() {
  static ThreadsAndMemory framework;
  return framework;
}

}  // namespace keyway::pytorch
