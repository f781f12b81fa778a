// Storage, the bytes behind tensors, and the functions through which a backend provides them.
#pragma once

#include <keyway/device.h>
#include <keyway/ref.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace keyway {

// A block of a device's memory. `release(context)` frees it, on any thread and perhaps after the backend's plugin was
// unloaded; it must not throw. Keyway adds byte offsets to `data` but reads through it only on the CPU.
struct Memory {
  void* data = nullptr;
  void (*release)(void* context) = nullptr;
  void* context = nullptr;
};

// The least that a dense backend can give. DeviceRuntime, in <keyway/device_runtime.h>, has these and much more.
// Each may throw, and may be called on several threads at once.
struct DeviceFunctions {
  // Never asked for 0 bytes. Null data means out of memory.
  Memory (*allocate)(size_t bytes, Device device) = nullptr;
  // One side is this backend, and the other is this backend or the CPU. The ranges do not overlap.
  // The CPU side may be read or reused as soon as this returns.
  void (*copy)(void* to, Device to_device, const void* from, Device from_device, size_t bytes) = nullptr;
  // For a backend with several devices, both of these: the calling thread's current device.
  int (*current_device)() = nullptr;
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

// Its address tells the running threads apart.
extern KEYWAY_API KEYWAY_THREAD_LOCAL uint64_t thread_token;

}  // namespace detail

// Copies between any two devices, in the order of their current streams. Between two backends it goes through the CPU.
KEYWAY_API void copy_bytes(void* to, Device to_device, const void* from, Device from_device, size_t bytes);

class KEYWAY_API Storage final : public Counted {
 public:
  // Uninitialized bytes. On Meta there is a size but no data.
  Storage(int64_t bytes, Device device);
  // Takes over `memory`, unless it throws. Such a storage cannot grow.
  Storage(Memory memory, int64_t bytes, Device device);

  void* data() const { return memory_.data; }
  // What wrap() was given, or what DeviceFunctions::allocate returned.
  const Memory& memory() const { return memory_; }
  int64_t bytes() const { return bytes_; }
  Device device() const { return device_; }
  // False if it was given memory with no `release`, which someone else must then keep alive.
  bool owns_memory() const { return state_.growable || memory_.release != nullptr; }

  // Whether Tensor::wrap_read_only made it. No call may write to it.
  bool is_read_only() const { return state_.read_only; }

  // A call increases it by one for each tensor on this storage that the schema marks `(a!)`, when the call's kernel
  // returns or throws. Any threads may increase it at once.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  [[gnu::always_inline]] void bump_version() noexcept {
    if (!bump_as_sole_writer()) [[unlikely]]
      bump_atomically();
  }

  // Makes room for `bytes`, keeping the contents. Views stay valid; data pointers do not.
  void reserve(int64_t bytes);
  // While it is pinned, as when another library holds its address, it refuses to grow. Pins are counted.
  void pin() noexcept { ++pins_; }
  void unpin() noexcept { --pins_; }

 private:
  friend class Tensor;
  ~Storage() override;

  // An atomic addition can cost more than the rest of a call. So a thread that has been the only one to write to a
  // storage for a while adds with an ordinary load and store, until bump_atomically() on another thread ends that.
  [[gnu::always_inline]] bool bump_as_sole_writer() noexcept {
    const auto self = reinterpret_cast<uintptr_t>(&detail::thread_token);
    if (state_.writer.load(std::memory_order_relaxed) != self) return false;
    state_.adding.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const bool alone = state_.writer.load(std::memory_order_relaxed) == self;
    if (alone) [[likely]]
      version_.store(version() + 1, std::memory_order_relaxed);
    state_.adding.store(false, std::memory_order_release);
    return alone;
  }
  void bump_atomically() noexcept;

  struct State {
    bool growable;
    bool read_only = false;
    std::atomic<bool> adding{false};   // while the sole writer is between its load and its store
    std::atomic<uintptr_t> writer{0};  // the sole writer's token, or one of the states in storage.cpp
  };

  Memory memory_;
  int64_t bytes_ = 0;
  std::atomic<uint64_t> version_{0};
  std::atomic<uint32_t> pins_{0};
  Device device_;
  // ABI 1 had only the bool here, and then padding.
  union {
    bool growable_;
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
