// DeviceRuntime, in which a backend describes its driver. docs/backends.md adds its parts one at a time.
#pragma once

#include <keyway/buffer.h>
#include <keyway/device_info.h>

#include <cstdint>
#include <optional>

namespace keyway {

// Where a function of a DeviceRuntime must put its work: one device, and one of its streams. It owns neither.
struct Queue {
  // The device's index, which is 0 if the backend has only one.
  int device = 0;
  // The driver's handle of the stream, or null if the backend has no streams.
  void* stream = nullptr;

  friend bool operator==(Queue, Queue) = default;
};

// The functions through which Keyway uses a dense backend's driver: its memory, devices, streams and events. Fill one
// in and give it to Library::backend, which copies it. docs/backends.md adds the parts one at a time.
//
// Only `allocate` and `copy` are required. A function given without another that it needs is an error at registration.
// The functions may be called on several threads at once, and none is called during registration. Each may throw,
// unless it destroys something.
struct DeviceRuntime {
  // The size of this struct as the backend was compiled, which tells Keyway which fields it has. Leave it as it is.
  uint32_t size = sizeof(DeviceRuntime);
  // The backend's own state. It is the first argument of each function but `current_device` and `set_device`.
  void* context = nullptr;
  // Frees `context`. If given, it runs once the backend has been removed and its last tensor, stream and event are
  // gone, or at once if the backend is refused. It must not throw.
  void (*destroy)(void* context) = nullptr;

  // ---- Memory.

  // Whether the handles that `allocate` returns are addresses, or values that only the driver understands.
  BufferKind buffers = BufferKind::Pointer;
  // Whether Keyway keeps freed buffers, for later tensors on the same stream. It then releases one only after a
  // synchronize. Without the cache, a buffer is released with its last tensor, while queued work may still use it.
  bool cache_memory = false;
  // Returns whether Keyway keeps freed buffers on `device`, for a backend that wants the cache on only some of its
  // devices. If given, it is asked in place of `cache_memory`.
  bool (*cache_memory_on)(void* context, int device) = nullptr;
  // Allocates `bytes` on the queue's device, for use on its stream. Keyway takes over the buffer. It is never asked for
  // 0 bytes. Return std::nullopt for out of memory. This function is required.
  std::optional<Buffer> (*allocate)(void* context, Queue queue, size_t bytes) = nullptr;
  // Copies `bytes`, in the order of `queue`. One side is the queue's device, and the other is that device or the CPU,
  // unless `copies_between_devices` is set. The ranges do not overlap. The CPU side may be read or reused as soon as
  // this returns. This function is required.
  void (*copy)(void* context, Queue queue, Place to, Place from, size_t bytes) = nullptr;
  // As `copy`, but for rows with gaps between them. The two sides are never one buffer.
  void (*copy_pitched)(void* context, Queue queue, const PitchedCopy& copy) = nullptr;
  // Whether `copy` may also read from another device of this backend. Keyway then orders the two devices' streams
  // around it. Otherwise such a copy goes through the CPU.
  bool copies_between_devices = false;
  // Tells a backend with stream-ordered pools of its own that `buffer`, which is not the cache's, must now be freed in
  // the order of `queue`. Keyway has already made `queue` wait for the buffer's earlier stream.
  void (*hand_over)(void* context, Queue queue, const Buffer& buffer) = nullptr;
  // Gives the unused memory in the backend's own pools back to the driver. empty_cache calls it, after it has waited
  // for the device.
  void (*release_unused)(void* context, int device) = nullptr;

  // ---- Devices.

  // Returns how many devices there are. With this the backend has several devices, and Keyway keeps each thread's
  // current one unless `set_device` is given. If the driver cannot be used, throw an Error that says why. The first
  // count is kept.
  int (*device_count)(void* context) = nullptr;
  // Returns the index of the calling thread's current device, for a driver that keeps that itself, as CUDA does. It
  // needs `set_device` and `device_count`.
  int (*current_device)() = nullptr;
  // Makes `device` the calling thread's current one, for a driver that keeps that itself. It needs `current_device` and
  // `device_count`. Keyway then makes a device current before it gives it to any function of the DeviceRuntime.
  void (*set_device)(int device) = nullptr;
  // Returns what device_info reports for `device`. Without it, the report is empty.
  DeviceInfo (*describe)(void* context, int device) = nullptr;
  // Returns the dtypes that kernels take on `device`. Keyway may keep the answer. With this, the kernels that the same
  // Library registers for the backend decline any call with another dtype.
  DTypeSet (*dtypes)(void* context, int device) = nullptr;
  // The most by which floating pow may be wrong, in units in the last place. The conformance check holds it to that.
  double pow_ulps = 4;

  // ---- Work that goes on after a kernel has returned.

  // Waits for the work queued so far on `queue`, and throws if any of it failed. Give it if work goes on after a kernel
  // has returned. Streams, events and `synchronize_device` all need it.
  void (*synchronize)(void* context, Queue queue) = nullptr;
  // As `synchronize`, but for all of a device's streams. Without it, Keyway synchronizes the default stream and each
  // stream that it has made.
  void (*synchronize_device)(void* context, int device) = nullptr;

  // Makes a stream on `device`, and returns its handle, which Keyway owns. A stream runs its work in order. Give this
  // for several streams on one device. It needs `destroy_stream` and `synchronize`.
  void* (*create_stream)(void* context, int device) = nullptr;
  // Destroys a stream that `create_stream` made. Give both functions or neither. It must not throw.
  void (*destroy_stream)(void* context, Queue queue) = nullptr;
  // Returns the handle of the device's default stream, for a driver that has one of its own. Without it, Keyway makes
  // one for each device with `create_stream`, if that is given.
  void* (*default_stream)(void* context, int device) = nullptr;
  // Whether the stream's work is being captured to be run later, as in a CUDA graph. Keyway then refuses what a replay
  // would get wrong or leave out: a copy to or from the host or another device, hand_over, an allocation from the
  // cache, a timed event, and waiting for the stream.
  bool (*is_captured)(void* context, Queue queue) = nullptr;

  // Returns a new event, which Keyway owns, and which is done once the work queued so far on `queue` is. Only a timed
  // one is given to `elapsed_ns`. Give all of `record_event`, `wait_event`, `event_is_done` and `destroy_event`, or
  // none. Without them, the host synchronizes wherever a stream would wait.
  void* (*record_event)(void* context, Queue queue, bool timed) = nullptr;
  // Makes later work on `queue` wait for an event, which may be of another device. The host does not wait.
  void (*wait_event)(void* context, Queue queue, void* event) = nullptr;
  // Returns whether an event from `record_event` is done. With `wait`, the host waits until it is.
  bool (*event_is_done)(void* context, void* event, bool wait) = nullptr;
  // Destroys an event from `record_event`. Streams may still be waiting for it. It must not throw.
  void (*destroy_event)(void* context, void* event) = nullptr;
  // Returns the device's time in nanoseconds between two of its timed events, both done. It needs `record_event`. With
  // this, Trace has device times.
  int64_t (*elapsed_ns)(void* context, void* start, void* end) = nullptr;

  // ---- Copies that do not wait.

  // Allocates `bytes` of pinned host memory, which all the backend's devices can use with `copy_async`. Its handle is
  // its address. Keyway takes it over, and uses it again or releases it only once its copies are done. Return
  // std::nullopt if there is none. Give both of these functions or neither; they need `record_event`.
  std::optional<Buffer> (*allocate_pinned)(void* context, int device, size_t bytes) = nullptr;
  // As `copy`, between the queue's device and memory from `allocate_pinned`, but it returns without waiting.
  void (*copy_async)(void* context, Queue queue, Place to, Place from, size_t bytes) = nullptr;

  friend bool operator==(const DeviceRuntime&, const DeviceRuntime&) = default;
};

}  // namespace keyway
