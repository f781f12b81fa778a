/* The C99 interface to devices: describing a backend's driver, and using streams and events. <keyway/c_api.h> has the
 * rules that every function follows. The C++ counterparts are in <keyway/device_runtime.h>, <keyway/streams.h> and
 * <keyway/device_info.h>.
 *
 * A stream or an event is a KwValue of the kind KEYWAY_OPAQUE, which any thread may use. A KwDevice with the index -1
 * means the calling thread's current device of that type. */
#ifndef KEYWAY_C_DEVICES_H
#define KEYWAY_C_DEVICES_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <keyway/c_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- For backends. */

/* Where work goes: one stream of one of a backend's devices. */
typedef struct KwQueue {
  int32_t device; /* The device's index, which is 0 if there is only one. */
  void* stream;   /* The driver's handle of the stream, or null if the backend has no streams. */
} KwQueue;

/* One allocation of a driver's, and how to free it. */
typedef struct KwBuffer {
  void* handle;                   /* Its address, never null; or with KEYWAY_HANDLE_BUFFERS, any value. */
  void (*release)(void* context); /* Frees it, on any thread and perhaps after the plugin was unloaded. */
  void* context;                  /* The argument of `release`. */
} KwBuffer;

/* A byte of some device's memory. */
typedef struct KwPlace {
  KwDevice device; /* The device that has the memory. */
  void* handle;    /* The buffer's handle. On the CPU, and where buffers are pointers, the byte's own address. */
  size_t offset;   /* In bytes from the start of the buffer, or 0 where `handle` is an address. */
} KwPlace;

/* The source or the destination of a KwPitchedCopy. */
typedef struct KwPitchedSide {
  KwPlace start;    /* The first byte of the first row. */
  size_t row_pitch; /* The bytes from one row's start to the next: at least the copy's `width`. */
  /* The bytes from one plane's start to the next: a multiple of `row_pitch`, at least `rows` times it. */
  size_t plane_pitch;
} KwPitchedSide;

/* A copy of rows that lie a fixed distance apart, in one or more planes. It leaves the bytes between them alone. */
typedef struct KwPitchedCopy {
  KwPitchedSide to;   /* The destination. */
  KwPitchedSide from; /* The source. */
  size_t width;       /* The bytes in a row; at least 1. */
  size_t rows;        /* The rows in a plane; at least 1. */
  size_t planes;      /* The number of planes; at least 1. */
} KwPitchedCopy;

/* What a backend says about one device. What it does not say is empty or 0. */
typedef struct KwDeviceInfo {
  char name[256];       /* The device's name. It ends in a NUL unless it fills the array. */
  int64_t memory_bytes; /* The size of the device's memory. */
} KwDeviceInfo;

/* The bits of a KwRuntime's `flags`.
 *
 * KEYWAY_HANDLE_BUFFERS says that a buffer's handle is not an address. A tensor's `data` is then made up and must not
 * be read; kernels use keyway_read_place.
 *
 * KEYWAY_CACHE_MEMORY makes Keyway keep freed buffers for later tensors on the same stream, and release one only after
 * a synchronize. Without it, a buffer is released with its last tensor, while queued work may still use it.
 *
 * KEYWAY_COPIES_BETWEEN_DEVICES says that `copy` can also read from another device of the backend. Without it, such a
 * copy goes through the CPU. */
enum { KEYWAY_HANDLE_BUFFERS = 1, KEYWAY_CACHE_MEMORY = 2, KEYWAY_COPIES_BETWEEN_DEVICES = 4 };

/* Describes a dense backend's driver, for keyway_add_runtime. Begin with all zeros: only `size`, `name`, `allocate` and
 * `copy` are required. The functions may be called on several threads at once, and none but `destroy` during
 * registration. Keyway keeps each thread's current device. docs/backends.md adds the parts one at a time. */
typedef struct KwRuntime {
  uint32_t size;    /* Set it to `sizeof(KwRuntime)`. */
  uint32_t flags;   /* Any of KEYWAY_HANDLE_BUFFERS, KEYWAY_CACHE_MEMORY and KEYWAY_COPIES_BETWEEN_DEVICES. */
  const char* name; /* The name of the backend and of its device. */
  void* context;    /* The first argument of each function, for your own state. */
  /* Ends `context`, once the backend has been removed and its last tensor, stream and event are gone. It also runs if
   * the backend is refused, unless `size` is too small. */
  void (*destroy)(void* context);

  /* Fills in `buffer` with new memory on the queue's device. It is never asked for 0 bytes. For out of memory, return
   * an error with the code KEYWAY_OUT_OF_MEMORY. */
  KwError* (*allocate)(void* context, KwQueue queue, size_t bytes, KwBuffer* buffer);
  /* Copies bytes in the order of `queue`. One side is the queue's device, and the other is that device or the CPU,
   * unless KEYWAY_COPIES_BETWEEN_DEVICES is set. The ranges do not overlap. The CPU side may be read or reused as soon
   * as this returns. */
  KwError* (*copy)(void* context, KwQueue queue, KwPlace to, KwPlace from, size_t bytes);
  /* As the field `copy`, but for rows that lie a fixed distance apart. The two sides are never one buffer. */
  KwError* (*copy_pitched)(void* context, KwQueue queue, const KwPitchedCopy* copy);
  /* For a backend with stream-ordered pools of its own: says that a buffer, which is not from Keyway's cache, must now
   * be freed in the order of `queue`. Keyway has already made that queue wait. */
  KwError* (*hand_over)(void* context, KwQueue queue, const KwBuffer* buffer);
  /* For a backend with pools of its own: gives their unused memory back to the driver, for keyway_empty_cache. */
  KwError* (*release_unused)(void* context, int32_t device);

  /* Counts the devices; with this function, the backend has several. If the driver cannot be used, return an error that
   * says why. The first count is kept. */
  KwError* (*device_count)(void* context, int32_t* count);
  /* Fills in a device's name and memory. `info` starts as zeros. */
  KwError* (*describe)(void* context, int32_t device, KwDeviceInfo* info);
  /* Gives the dtypes that the kernels take on a device: bit N is the dtype N. The kernels that this plugin then
   * registers for the backend decline a call with any other dtype. */
  KwError* (*dtypes)(void* context, int32_t device, uint64_t* bits);
  /* The most by which floating pow may be wrong, in units in the last place, for the conformance check. 0 means 4. */
  double pow_ulps;

  /* Waits for the work queued so far, and returns an error if any of it failed. With it, kernels may return before
   * their work is done. Streams and events need it. */
  KwError* (*synchronize)(void* context, KwQueue queue);
  /* As `synchronize`, but for all of a device's streams. Without it, Keyway synchronizes each stream that it made. */
  KwError* (*synchronize_device)(void* context, int32_t device);
  /* Makes a stream, which runs its work in order. Give it together with `destroy_stream`. */
  KwError* (*create_stream)(void* context, int32_t device, void** stream);
  /* Destroys a stream that `create_stream` made. */
  void (*destroy_stream)(void* context, KwQueue queue);
  /* Gives the driver's own default stream of a device. Without it, Keyway creates one for each device. */
  KwError* (*default_stream)(void* context, int32_t device, void** stream);
  /* Makes an event that is done once the work queued so far is. Only a timed one is given to `elapsed_ns`. Give it
   * together with `wait_event`, `event_is_done` and `destroy_event`. Without them, the host synchronizes wherever a
   * stream would wait. */
  KwError* (*record_event)(void* context, KwQueue queue, int32_t timed, void** event);
  /* Makes later work on `queue` wait for an event, which may be of another device. The host does not wait. */
  KwError* (*wait_event)(void* context, KwQueue queue, void* event);
  /* Sets `*done` to other than 0 if the event is done. If `wait` is not 0, it first waits until it is. */
  KwError* (*event_is_done)(void* context, void* event, int32_t wait, int32_t* done);
  /* Destroys an event that `record_event` made. Streams may still be waiting for it. */
  void (*destroy_event)(void* context, void* event);
  /* Gives the device's time between two of its timed events, both done. With it, Trace has device times. */
  KwError* (*elapsed_ns)(void* context, void* start, void* end, int64_t* nanoseconds);

  /* Allocates pinned host memory, which all the backend's devices can use with `copy_async`. Its handle is its address.
   * It reports a lack of memory as `allocate` does. Give both of these functions or neither; they need events. */
  KwError* (*allocate_pinned)(void* context, int32_t device, size_t bytes, KwBuffer* buffer);
  /* As `copy`, between the queue's device and memory from `allocate_pinned`, but it returns without waiting. */
  KwError* (*copy_async)(void* context, KwQueue queue, KwPlace to, KwPlace from, size_t bytes);
} KwRuntime;

/* Provides a dense backend, and with it a device of the same name, and gives its id. It copies `runtime` and takes over
 * its `context`. A missing function, or a backend that is already provided, is reported when the entry point
 * returns. */
KEYWAY_C_API KwError* keyway_add_runtime(KwLibrary* library, const KwRuntime* runtime, int32_t* id, const char* file,
                                         int32_t line);

/* For a kernel: gives the buffer and offset of a dense tensor's first element. A tensor with no elements may have no
 * buffer, and then the handle is null. */
KEYWAY_C_API KwError* keyway_read_place(const KwValue* tensor, KwPlace* place);
/* For a kernel: gives the queue for its work on `device`, which has the calling thread's current stream there. */
KEYWAY_C_API KwError* keyway_current_queue(KwDevice device, KwQueue* queue);

/* ---- For programs. */

/* The memory that Keyway holds on a device, in bytes of the driver's buffers. The cache rounds a size up by at most an
 * eighth, and to at least 512. */
typedef struct KwMemoryStats {
  int64_t used_bytes;      /* The bytes behind tensors. */
  int64_t peak_used_bytes; /* The most that `used_bytes` has been since keyway_reset_peak_memory. */
  int64_t cached_bytes;    /* The bytes kept for later tensors. */
  int64_t allocations;     /* The number of allocations that succeeded. */
  int64_t cache_hits;      /* The number of allocations that the cache served. */
  int64_t retries;         /* How often the driver was asked again, after the cache was emptied. */
} KwMemoryStats;

/* Counts the devices of the dense backend with the id `type`: 0 if its driver is missing or fails. It is an error if
 * the backend has several devices but does not count them. */
KEYWAY_C_API KwError* keyway_device_count(int32_t type, int32_t* count);
/* Gives a device's name, cut to 255 bytes, and its memory. If there is no such device, the error says why. */
KEYWAY_C_API KwError* keyway_device_info(KwDevice device, KwDeviceInfo* info);
/* Gives the dtypes that a device's kernels take: bit N is the dtype N. It can hold tensors of the others too. */
KEYWAY_C_API KwError* keyway_device_dtypes(KwDevice device, uint64_t* bits);
/* Gives the memory that Keyway holds on a device. It is all zeros on the CPU, and for a KwBackend. */
KEYWAY_C_API KwError* keyway_memory_stats(KwDevice device, KwMemoryStats* stats);
/* Starts a device's `peak_used_bytes` again. */
KEYWAY_C_API KwError* keyway_reset_peak_memory(KwDevice device);
/* Waits for a device as keyway_synchronize does, and gives the memory that no tensor uses back to the driver. */
KEYWAY_C_API KwError* keyway_empty_cache(KwDevice device);
/* Waits for the work queued so far on all of a device's streams, and returns an error if any of it failed. */
KEYWAY_C_API KwError* keyway_synchronize(KwDevice device);

/* Prepares `bytes` of your own buffer for keyway_make_tensor, on a backend with KEYWAY_HANDLE_BUFFERS. It takes over
 * the buffer, and replaces the three fields with the `data`, `release` and `context` to give that function. If that
 * then fails, call `release(context)`, which releases the buffer too. Wrap each buffer only once. */
KEYWAY_C_API KwError* keyway_wrap_buffer(KwBuffer* buffer, size_t bytes);

/* Sets `to` to a stream on `device` that nothing else is using, or to the default one if the backend has no streams.
 * The caller clears it, at any time: its work goes on, and its tensors stay valid. */
KEYWAY_C_API KwError* keyway_create_stream(KwDevice device, KwValue* to);
/* Sets `to` to a stream that you made with the driver. The caller clears `to`, and still owns `handle`, which must
 * outlive the tensors that belong to the stream. */
KEYWAY_C_API KwError* keyway_wrap_stream(KwDevice device, void* handle, KwValue* to);
/* Sets `to` to the stream where this thread's kernels, copies and allocations go on `device`. The caller clears it. */
KEYWAY_C_API KwError* keyway_current_stream(KwDevice device, KwValue* to);
/* Runs `body(context)` with the stream and its device current on this thread, and returns the error, if any, that
 * `body` does. */
KEYWAY_C_API KwError* keyway_with_stream(const KwValue* stream, KwError* (*body)(void*), void* context);
/* Waits for the work queued so far on a stream, and returns an error if any of it failed. */
KEYWAY_C_API KwError* keyway_synchronize_stream(const KwValue* stream);
/* Gives a tensor's storage to `stream`, which first waits for the work queued so far on the stream that had it. Call it
 * before using a tensor on another stream; docs/devices.md has the rules. It is an error if the tensor is on another
 * device, or its memory came from outside Keyway. */
KEYWAY_C_API KwError* keyway_hand_over(const KwValue* tensor, const KwValue* stream);

/* Sets `to` to an event after the work queued so far on `stream`. The caller clears it. For keyway_elapsed_ns, `timed`
 * must be other than 0, which may cost more. Where the backend has no events, this waits for the work. */
KEYWAY_C_API KwError* keyway_record_event(const KwValue* stream, int32_t timed, KwValue* to);
/* Makes later work on `stream` wait for `event`. The host waits only if the event is of another backend. */
KEYWAY_C_API KwError* keyway_wait_event(const KwValue* stream, const KwValue* event);
/* Gives 1 if all the work before the event has ended, and otherwise 0. If `wait` is not 0, it first waits for that. */
KEYWAY_C_API KwError* keyway_event_is_done(const KwValue* event, int32_t wait, int32_t* done);
/* Waits for two events, and gives the device's time between them. It is an error unless both are timed and of one
 * device. */
KEYWAY_C_API KwError* keyway_elapsed_ns(const KwValue* start, const KwValue* end, int64_t* nanoseconds);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
