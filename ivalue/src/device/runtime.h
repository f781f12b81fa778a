// Runtime, Keyway's record of a backend's driver, and the table of those that are loaded.
#pragma once

#include <keyway/device_runtime.h>

#include <array>
#include <atomic>

#include "device/device_state.h"
#include "device/pinned.h"

namespace keyway::detail {

// A backend's driver. It has a reference count, which its registration holds, as does each of its tensors, streams and
// events, and each call that is using it. The last release ends the backend's context. The record itself is never
// freed, only used again for another backend, so that find_runtime needs no lock.
class Runtime {
 public:
  // These make a record, and throw if the functions do not go together. The first takes over `functions.context` if it
  // succeeds. If the same functions and context still have a record, as when a plugin is loaded again while its tensors
  // live, they return that one, so that its streams stay the same and its queued work stays in order.
  static Ref<Runtime> make(TensorTypeId type, std::string_view name, const DeviceRuntime& functions);
  static Ref<Runtime> make(TensorTypeId type, std::string_view name, const DeviceFunctions& functions);

  void retain() noexcept;
  void release() noexcept;
  // Takes a reference, unless the last one has already gone. Returns whether it did.
  bool try_retain() noexcept;

  // Calls `function(context, ...)` on a device that exists and is current.
  template <class Function, class... Arguments>
  auto call_on(int device, Function function, const Arguments&... arguments) {
    check_index(device);
    const DeviceGuard guard(device, functions.current_device, functions.set_device);
    return function(functions.context, arguments...);
  }
  // As call_on, for `function(context, queue, ...)` or `function(context, device, ...)`.
  template <class Function, class Where, class... Arguments>
  auto call(Function function, Where where, const Arguments&... arguments) {
    return call_on(index_of(where), function, where, arguments...);
  }
  // Destroys a stream or an event with `function`, and ignores any failure.
  template <class Function, class Handle>
  void destroy_on(int device, Function function, Handle handle) noexcept try {
    call_on(device, function, handle);
  } catch (...) {  // NOLINT(bugprone-empty-catch): its device could not be made current, as when the process is ending
  }
  // Throws if Keyway keeps the current device and there is no device of that index. Another driver gives its own
  // errors.
  void check_index(int index);
  // The number of devices. The backend must have `device_count`.
  int count();

  // Locks a device's state.
  LockedState state_of(int device) { return {devices, lock_number(type, device), device}; }

  TensorTypeId type;
  DeviceRuntime functions;
  // A hash of the driver's functions and context, which is never 0. A storage keeps that of the driver under which it
  // was made, so that another driver that takes the backend's name is never given its memory.
  std::atomic<uint32_t> driver = 0;
  // What the backend gave, if `functions` are only adapters of these. Such a record is never counted or used again.
  std::optional<DeviceFunctions> adapted;
  DeviceStates devices;
  PinnedPool pinned;
  // The first few devices' dtypes, or 0 until they have been asked for. They may be read without a count.
  std::array<std::atomic<uint64_t>, 16> known_dtypes{};

 private:
  static int index_of(int device) { return device; }
  static int index_of(Queue queue) { return queue.device; }
  void end() noexcept;

  std::atomic<uint32_t> uses_{0};
  std::atomic<int> count_{-1};
  int registrations_ = 0;    // each is owed one call of `destroy`; it is 0 once the record has ended
  Runtime* next_ = nullptr;  // in the list of all records
};

// Makes `runtime` the driver of a type of device, or if it is null says that there is none. The registry calls this
// under its lock, and holds a reference for as long as the driver is set.
void set_runtime(TensorTypeId type, Runtime* runtime) noexcept;
extern constinit std::array<std::atomic<Runtime*>, kMaxTypeIds> loaded_runtimes;
// With no count, so only its atomic fields may be read.
inline const Runtime* peek_runtime(TensorTypeId type) noexcept { return loaded_runtimes[type.index()].load(); }
// The driver of a type of device, or null if there is none, as for the CPU and Meta.
Ref<Runtime> find_runtime(TensorTypeId type) noexcept;
// The driver of a device, or null for the CPU and Meta. It is an error if any other device has none.
Ref<Runtime> runtime_of(Device device);
[[noreturn]] void fail_unloaded(Device device);

// The Runtime::driver of a type of device, or 0 if it has no backend.
uint32_t loaded_driver(TensorTypeId type) noexcept;
// Throws if memory on `device` that was made under `driver` now has a backend with another driver.
void check_driver(Device device, uint32_t driver);

// A device's index, as a Queue has it. The device must have its real index.
inline int queue_index(Device device) { return device.index() < 0 ? 0 : device.index(); }

// Its dtypes if they have been asked for before, and else none. This takes no count and no lock.
inline DTypeSet known_dtypes_of(Device device) noexcept {
  const Runtime* loaded = peek_runtime(device.type());
  const auto index = static_cast<size_t>(queue_index(device));
  if (loaded == nullptr || index >= loaded->known_dtypes.size()) return {};
  return DTypeSet::from_bits(loaded->known_dtypes[index].load(std::memory_order_relaxed));
}

}  // namespace keyway::detail
