// DeviceRuntime, in which a backend describes its driver. docs/backends.md adds its parts one at a time.
#pragma once

#include <keyway/buffer.h>
#include <keyway/device_info.h>

#include <cstdint>
#include <optional>

namespace keyway {

// Where work goes: a device's index, which is 0 if there is only one, and the driver's handle of one of its streams.
// The handle is null if the backend has no streams.
struct Queue {
  int device = 0;
  void* stream = nullptr;

  friend bool operator==(Queue, Queue) = default;
};

// Give it to Library::backend. Only `allocate` and `copy` are required. The functions may be called on several threads
// at once, and none is called during registration. Each may throw, unless it destroys something.
struct DeviceRuntime {
  uint32_t size = sizeof(DeviceRuntime);
  // The first argument of each function. `destroy`, if given, runs once the backend has been removed and its last
  // tensor, stream and event are gone, or at once if the backend is refused.
  void* context = nullptr;
  void (*destroy)(void* context) = nullptr;

  // ---- Memory.

  BufferKind buffers = BufferKind::Pointer;
  // Whether Keyway keeps freed buffers, for later tensors on the same stream. It then releases one only after a
  // synchronize. Without the cache, a buffer is released with its last tensor, while queued work may still use it.
  bool cache_memory = false;
  // For a backend that wants the cache on only some of its devices. It is asked in place of `cache_memory`.
  bool (*cache_memory_on)(void* context, int device) = nullptr;
  // Never asked for 0 bytes. Nothing means out of memory.
  std::optional<Buffer> (*allocate)(void* context, Queue queue, size_t bytes) = nullptr;
  // In the order of `queue`. One side is the queue's device, and the other is that device or the CPU. The ranges do not
  // overlap. The CPU side may be read or reused as soon as this returns.
  void (*copy)(void* context, Queue queue, Place to, Place from, size_t bytes) = nullptr;
  // As `copy`. The two sides are never one buffer.
  void (*copy_pitched)(void* context, Queue queue, const PitchedCopy& copy) = nullptr;
  // Whether `copy` may also read from another device of this backend. Keyway then orders the two devices' streams
  // around it. Otherwise such a copy goes through the CPU.
  bool copies_between_devices = false;
  // For a backend with stream-ordered pools of its own. The first says that a buffer, which is not the cache's, must
  // now be freed in the order of `queue`, which Keyway has made wait. The second serves empty_cache.
  void (*hand_over)(void* context, Queue queue, const Buffer& buffer) = nullptr;
  void (*release_unused)(void* context, int device) = nullptr;

  // ---- Devices.

  // With this the backend has several devices, and Keyway keeps each thread's current one. If the driver cannot be
  // used, throw an Error that says why. The first count is kept.
  int (*device_count)(void* context) = nullptr;
  // For a driver that keeps a current device for each thread itself, as CUDA does: both of these. Keyway then makes a
  // device current before it gives it to any function here.
  int (*current_device)() = nullptr;
  void (*set_device)(int device) = nullptr;
  DeviceInfo (*describe)(void* context, int device) = nullptr;
  // With this, the kernels that the same Library registers for the backend decline any call with another dtype.
  DTypeSet (*dtypes)(void* context, int device) = nullptr;
  // The most by which floating pow may be wrong, in units in the last place. The conformance check holds it to that.
  double pow_ulps = 4;

  // ---- Work that goes on after a kernel has returned.

  // Waits for the work queued so far, and throws if any of it failed. Needed for everything below.
  void (*synchronize)(void* context, Queue queue) = nullptr;
  // The same for all of a device's streams. Without it, Keyway synchronizes each stream that it has made.
  void (*synchronize_device)(void* context, int device) = nullptr;

  // Both of these, for several streams on one device. A stream runs its work in order.
  void* (*create_stream)(void* context, int device) = nullptr;
  void (*destroy_stream)(void* context, Queue queue) = nullptr;
  // For a driver with a default stream of its own. Without it, Keyway creates one for each device.
  void* (*default_stream)(void* context, int device) = nullptr;
  // Whether the stream's work is being captured to be run later, as in a CUDA graph. Keyway then refuses what a replay
  // would get wrong: hand_over, a copy between devices, and an allocation from the cache.
  bool (*is_captured)(void* context, Queue queue) = nullptr;

  // All four of these, for events. Without them, the host synchronizes wherever a stream would wait.
  // A new event, which is done once the work queued so far is. Only a timed one is given to `elapsed_ns`.
  void* (*record_event)(void* context, Queue queue, bool timed) = nullptr;
  // Makes later work on `queue` wait for an event, which may be of another device. The host does not wait.
  void (*wait_event)(void* context, Queue queue, void* event) = nullptr;
  // Whether it is done. With `wait`, the host waits until it is.
  bool (*event_is_done)(void* context, void* event, bool wait) = nullptr;
  // Streams may still be waiting for it.
  void (*destroy_event)(void* context, void* event) = nullptr;
  // The device's time between two of its events, both done. With this, Trace has device times.
  int64_t (*elapsed_ns)(void* context, void* start, void* end) = nullptr;
};

}  // namespace keyway
