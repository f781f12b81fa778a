// Storage, the bytes behind tensors, and the functions through which a backend provides them.
#pragma once

#include <keyway/device.h>
#include <keyway/ref.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace keyway {

// A block of a device's memory, with the function that frees it. The struct frees nothing itself: the Storage that
// takes it over does.
struct Memory {
  // The address of the block. Keyway adds byte offsets to it, but reads through it only on the CPU.
  void* data = nullptr;
  // Frees the block. It may run on any thread, and perhaps after the backend's plugin was unloaded. It must not throw.
  // If it is null, someone else must keep the block alive for as long as any tensor uses it.
  void (*release)(void* context) = nullptr;
  // The argument of `release`.
  void* context = nullptr;
};

// Kept for compatibility; a new backend gives Library::backend a DeviceRuntime, from <keyway/device_runtime.h>. These
// functions allocate and copy a dense backend's memory. Each may throw, and may be called on several threads at once.
struct DeviceFunctions {
  // Allocates `bytes` on `device`, which Keyway takes over. It is never asked for 0 bytes. Null data means out of
  // memory. This function is required.
  Memory (*allocate)(size_t bytes, Device device) = nullptr;
  // Copies `bytes`. One side is this backend, and the other is this backend or the CPU. The ranges do not overlap. The
  // CPU side may be read or reused as soon as this returns. This function is required.
  void (*copy)(void* to, Device to_device, const void* from, Device from_device, size_t bytes) = nullptr;
  // Returns the index of the calling thread's current device. A backend with several devices gives this and
  // `set_device`; any other gives neither.
  int (*current_device)() = nullptr;
  // Makes device `index` the calling thread's current one. Give it together with `current_device`.
  void (*set_device)(int index) = nullptr;
};

namespace detail {

// By the index of a device type: what gives the calling thread's current device. Null while the type has no backend.
extern KEYWAY_API std::atomic<int (*)()> current_device_getters[kMaxTypeIds];

// Whether a DeviceGuard for that device would have nothing to do.
inline bool is_current(Device device) {
  const auto get = current_device_getters[device.type().index()].load(std::memory_order_acquire);
  if (device.index() < 0 || get == nullptr) [[unlikely]]
    return device.index() < 0;
  return get() == device.index();
}

}  // namespace detail

class Storage;
namespace detail {
// Moves a storage whose memory is a short loan to memory of Keyway's own, and does nothing to any other. Returns false,
// and leaves the storage as it is, if it is pinned. See <keyway/detail/framework.h>.
KEYWAY_API bool end_short_loan(Storage& storage);
}  // namespace detail

// Copies `bytes` between any two devices, in the order of their current streams. Between two backends it goes through
// the CPU. The ranges may overlap only on the CPU. A copy to Meta does nothing, and one from Meta to another device is
// an error.
KEYWAY_API void copy_bytes(void* to, Device to_device, const void* from, Device from_device, size_t bytes);

// The bytes behind dense tensors: one block of memory on one device, with no shape or dtype. A tensor and its views
// share one Storage, which releases the memory when its last owner is gone. Make one with make_ref. Its count, version
// and pins are thread-safe, but its contents and reserve() are not.
class KEYWAY_API Storage final : public Counted {
 public:
  // Allocates `bytes` uninitialized bytes on `device`. On Meta there is a size but no data. A negative size is an
  // error, as is running out of memory.
  Storage(int64_t bytes, Device device);
  // Takes over `memory`, which has `bytes` on `device`, unless it throws. Such a storage cannot grow. A negative size
  // is an error. So is null data, unless the size is 0 or the device is Meta.
  Storage(Memory memory, int64_t bytes, Device device);

  // The address of the first byte, in the device's memory. It may be null on Meta or with no bytes, and reserve() may
  // change it.
  void* data() const { return memory_.data; }
  // The block that the storage holds: for example what Tensor::wrap was given, or what DeviceFunctions::allocate
  // returned. The storage still owns it.
  const Memory& memory() const { return memory_; }
  // The size in bytes.
  int64_t bytes() const { return bytes_; }
  // The device that holds the bytes, with its real index.
  Device device() const { return device_; }
  // Whether the storage keeps its memory alive. It does not if it was given memory with no `release`, which someone
  // else must then keep alive.
  bool owns_memory() const { return state_.growable || memory_.release != nullptr; }

  // Whether its memory came from outside Keyway, as through Tensor::wrap.
  bool is_wrapped() const { return !state_.growable; }
  // Whether Tensor::wrap_read_only made it. No call may write to it.
  bool is_read_only() const { return state_.read_only; }

  // A count of writes, which begins at 0. A call increases it by one for each tensor on this storage that the schema
  // marks `(a!)`, when the call's kernel returns or throws.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  // Increases version() by one, as for a write that no call has counted. Any threads may do so at once.
  [[gnu::always_inline]] void bump_version() noexcept {
    if (__libc_single_threaded != 0) return version_.store(version() + 1, std::memory_order_relaxed);
    version_.fetch_add(1, std::memory_order_relaxed);
  }

  // Makes room for `bytes`, keeping the contents. It never shrinks. Views stay valid; data pointers do not. Growing is
  // an error if the storage is pinned or its memory came from outside Keyway, and is not safe beside other uses of the
  // storage.
  void reserve(int64_t bytes);
  // Keeps the storage from growing until unpin(), as when another library holds its address. Pins are counted, and do
  // not keep the storage alive.
  void pin() noexcept { ++pins_; }
  // Undoes one earlier pin().
  void unpin() noexcept { --pins_; }

 private:
  friend class Tensor;
  friend bool detail::end_short_loan(Storage& storage);
  ~Storage() override;

  // Copies the contents to `memory`, which takes the place of the old. It takes over `memory` even if it throws.
  [[gnu::visibility("hidden")]] void move_to(const Memory& memory);

  // The inline bump_version() of 0.2.0 calls this, unless it finds the address of its own thread_token in `writer`.
  void bump_atomically() noexcept;

  struct State {
    bool growable;
    bool read_only = false;
    uint32_t driver = 0;   // see Runtime::driver
    uintptr_t writer = 0;  // always 0, for binaries of 0.2.0
  };

  Memory memory_;
  int64_t bytes_ = 0;
  std::atomic<uint64_t> version_{0};
  std::atomic<uint32_t> pins_{0};
  Device device_;
  // ABI 1 had only the bool here, and then padding.
  union {
    // Not for users: it keeps the layout of ABI 1.
    bool growable_;
    // Not for users: the storage's private flags.
    State state_;
  };
  alignas(16) std::byte small_[48];  // holds a small CPU tensor, to save an allocation
};

namespace detail {

// Between these two another library holds the storage's address. They pin it, and let find_export see it.
KEYWAY_API void begin_export(Storage& storage);
KEYWAY_API void end_export(Storage& storage) noexcept;
// The exported storage in which those bytes lie, or null. It is `known` if that is given, and else one that owns its
// memory: a storage that only borrows would not keep the memory alive.
KEYWAY_API Ref<Storage> find_export(const void* data, int64_t bytes, Device device, Storage* known);

}  // namespace detail
}  // namespace keyway
