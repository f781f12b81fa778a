#include <keyway/detail/framework.h>
#include <keyway/detail/storage_watcher.h>
#include <keyway/storage.h>

#include "device/allocator.h"
#include "device/current.h"
#include "tensor/host_memory.h"

namespace keyway {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void fail_out_of_memory(int64_t bytes, Device device) {
  std::string figures;
  if (!device.is_cpu() && !detail::runtime_of(device)->adapted) {
    const MemoryStats stats = memory_stats(device);
    const int64_t total = device_info(device).memory_bytes;
    figures =
        concat(" Tensors use ", stats.used_bytes, " bytes there, Keyway's cache has ", stats.cached_bytes, ", and ",
               total != 0 ? concat("the device has ", total, " in all.") : "the backend gives no total.");
  }
  fail_unnamed(ErrorCode::OutOfMemory, "Out of memory: cannot allocate ", bytes, " bytes on ", device, ".", figures);
}

Memory allocate(int64_t bytes, Device device) {
  if (bytes == 0 || device.is_meta()) return {};
  const int64_t spare = detail::storage_watcher != nullptr ? detail::StorageWatcher::kSpareBytes : 0;
  const size_t size = static_cast<size_t>(bytes) + static_cast<size_t>(spare);
  const Memory memory = device.is_cpu() ? detail::allocate_host(size) : detail::allocate_on_device(size, device);
  if (memory.data == nullptr) fail_out_of_memory(bytes, device);
  return memory;
}

void free_memory(const Memory& memory) {
  if (memory.release != nullptr) memory.release(memory.context);
}

void return_short_loan(void* /*context*/) {}

void tell_watcher(Storage& storage, int64_t kept) {
  if (detail::storage_watcher != nullptr && storage.data() != nullptr) [[unlikely]]
    detail::storage_watcher->on_allocation(storage, kept);
}

int64_t checked_size(int64_t bytes) {
  if (bytes < 0) fail_unnamed(ErrorCode::InvalidArgument, "A storage cannot have ", bytes, " bytes.");
  return bytes;
}

}  // namespace

namespace detail {
KEYWAY_API KEYWAY_THREAD_LOCAL uint64_t thread_token = 0;  // only binaries of 0.2.0 use it: see bump_atomically
}
KEYWAY_THREAD_LOCAL detail::Framework* detail::framework = nullptr;
KEYWAY_THREAD_LOCAL std::exception_ptr* detail::kernel_failure = nullptr;
KEYWAY_THREAD_LOCAL detail::StorageWatcher* detail::storage_watcher = nullptr;

Memory detail::ask_framework(Storage& storage, const Geometry& geometry, DType dtype) {
  if (framework == nullptr || storage_watcher != nullptr || storage.device().is_meta()) return {};
  return framework->allocate(storage, geometry, dtype);
}

Memory detail::short_loan(void* data) { return {.data = data, .release = return_short_loan}; }

bool detail::is_short_loan(const Storage& storage) { return storage.memory().release == return_short_loan; }

bool detail::end_short_loan(Storage& storage) {
  if (!is_short_loan(storage)) return true;
  if (storage.pins_ != 0) return false;
  storage.move_to(allocate(storage.bytes(), storage.device()));
  return true;
}

Storage::Storage(int64_t bytes, Device device)
    : bytes_(checked_size(bytes)), device_(detail::with_index(device)), state_{.growable = true} {
  const bool ordinary = detail::chosen_cpu_allocator() == nullptr && detail::storage_watcher == nullptr;
  if (device.is_cpu() && static_cast<size_t>(bytes) <= (ordinary ? sizeof small_ : 0)) {
    memory_.data = small_;
    return;
  }
  state_.driver = detail::loaded_driver(device_.type());
  memory_ = allocate(bytes, device_);
  try {
    if (bytes != 0) tell_watcher(*this, 0);
  } catch (...) {
    free_memory(memory_);
    throw;
  }
}

Storage::Storage(Memory memory, int64_t bytes, Device device)
    : memory_(memory), bytes_(checked_size(bytes)), device_(detail::with_index(device)), state_{.growable = false} {
  state_.driver = detail::loaded_driver(device_.type());
  if (memory.data == nullptr && bytes != 0 && !device.is_meta()) {
    fail_unnamed(ErrorCode::InvalidArgument, "A storage of ", bytes, " bytes cannot have null data.");
  }
}

Storage::~Storage() { free_memory(memory_); }

void Storage::bump_atomically() noexcept { bump_version(); }

void Storage::reserve(int64_t bytes) {
  if (bytes <= bytes_) return;
  if (!state_.growable || pins_ != 0) {
    fail_unnamed(ErrorCode::InvalidArgument, "Cannot grow a storage from ", bytes_, " to ", bytes,
                 " bytes: its memory ", state_.growable ? "has been exported." : "came from outside Keyway.");
  }
  detail::check_driver(device_, state_.driver);
  const Memory lent = detail::ask_framework(*this, {.sizes = {bytes}, .strides = {1}}, DType::UInt8);
  move_to(lent.data != nullptr ? lent : allocate(bytes, device_));
  tell_watcher(*this, std::exchange(bytes_, bytes));
}

void Storage::move_to(const Memory& memory) {
  try {
    copy_bytes(memory.data, device_, memory_.data, device_, static_cast<size_t>(bytes_));
  } catch (...) {
    free_memory(memory);
    throw;
  }
  free_memory(std::exchange(memory_, memory));
  state_.driver = detail::loaded_driver(device_.type());
}

}  // namespace keyway
