/* The C99 interface to devices: describing a backend's driver, and using streams and events. c_api.h has the rules that
 * every function follows. Each name here means what its counterpart does in <keyway/device_runtime.h>,
 * <keyway/streams.h> or <keyway/device_info.h>, which have the whole contracts. */
#ifndef KEYWAY_C_DEVICES_H
#define KEYWAY_C_DEVICES_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <keyway/c_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- For backends. */

typedef struct KwQueue {
  int32_t device;
  void* stream;
} KwQueue;

typedef struct KwBuffer {
  void* handle;
  void (*release)(void* context);
  void* context;
} KwBuffer;

typedef struct KwPlace {
  KwDevice device;
  void* handle;
  size_t offset;
} KwPlace;

typedef struct KwPitchedSide {
  KwPlace start;
  size_t row_pitch;
  size_t plane_pitch;
} KwPitchedSide;

typedef struct KwPitchedCopy {
  KwPitchedSide to;
  KwPitchedSide from;
  size_t width;
  size_t rows;
  size_t planes;
} KwPitchedCopy;

typedef struct KwDeviceInfo {
  char name[256]; /* ends in a NUL unless it is full */
  int64_t memory_bytes;
} KwDeviceInfo;

enum { KEYWAY_HANDLE_BUFFERS = 1, KEYWAY_CACHE_MEMORY = 2, KEYWAY_COPIES_BETWEEN_DEVICES = 4 };

/* Begin with all zeros. Only `size`, `name`, `allocate` and `copy` are required. Keyway keeps the current device. */
typedef struct KwRuntime {
  uint32_t size;
  uint32_t flags; /* any of the three above */
  const char* name;
  void* context;
  void (*destroy)(void* context);

  /* For out of memory, return an error with the code KEYWAY_OUT_OF_MEMORY. */
  KwError* (*allocate)(void* context, KwQueue queue, size_t bytes, KwBuffer* buffer);
  KwError* (*copy)(void* context, KwQueue queue, KwPlace to, KwPlace from, size_t bytes);
  KwError* (*copy_pitched)(void* context, KwQueue queue, const KwPitchedCopy* copy);
  KwError* (*hand_over)(void* context, KwQueue queue, const KwBuffer* buffer);
  KwError* (*release_unused)(void* context, int32_t device);

  KwError* (*device_count)(void* context, int32_t* count);
  KwError* (*describe)(void* context, int32_t device, KwDeviceInfo* info); /* it starts as zeros */
  KwError* (*dtypes)(void* context, int32_t device, uint64_t* bits);       /* bit N is the dtype N */
  double pow_ulps;                                                         /* 0 means 4 */

  KwError* (*synchronize)(void* context, KwQueue queue);
  KwError* (*synchronize_device)(void* context, int32_t device);
  KwError* (*create_stream)(void* context, int32_t device, void** stream);
  void (*destroy_stream)(void* context, KwQueue queue);
  KwError* (*default_stream)(void* context, int32_t device, void** stream);
  KwError* (*record_event)(void* context, KwQueue queue, int32_t timed, void** event);
  KwError* (*wait_event)(void* context, KwQueue queue, void* event);
  KwError* (*event_is_done)(void* context, void* event, int32_t wait, int32_t* done);
  void (*destroy_event)(void* context, void* event);
  KwError* (*elapsed_ns)(void* context, void* start, void* end, int64_t* nanoseconds);
} KwRuntime;

KEYWAY_C_API KwError* keyway_add_runtime(KwLibrary* library, const KwRuntime* runtime, int32_t* id, const char* file,
                                         int32_t line);

/* For a kernel: the buffer and offset of a tensor's first element, and where to queue work on a device. */
KEYWAY_C_API KwError* keyway_read_place(const KwValue* tensor, KwPlace* place);
KEYWAY_C_API KwError* keyway_current_queue(KwDevice device, KwQueue* queue);

/* ---- For programs. A stream or an event is a value of the kind KEYWAY_OPAQUE. */

typedef struct KwMemoryStats {
  int64_t used_bytes;
  int64_t peak_used_bytes;
  int64_t cached_bytes;
  int64_t allocations;
  int64_t cache_hits;
  int64_t retries;
} KwMemoryStats;

KEYWAY_C_API KwError* keyway_device_count(int32_t type, int32_t* count);
KEYWAY_C_API KwError* keyway_device_info(KwDevice device, KwDeviceInfo* info);
KEYWAY_C_API KwError* keyway_device_dtypes(KwDevice device, uint64_t* bits);
KEYWAY_C_API KwError* keyway_memory_stats(KwDevice device, KwMemoryStats* stats);
KEYWAY_C_API KwError* keyway_reset_peak_memory(KwDevice device);
KEYWAY_C_API KwError* keyway_empty_cache(KwDevice device);
KEYWAY_C_API KwError* keyway_synchronize(KwDevice device);

/* For your own buffer, where buffers are handles: it replaces the three fields with the `data`, `release` and `context`
 * to give keyway_make_tensor. If that then fails, call `release(context)`, which releases the buffer too. */
KEYWAY_C_API KwError* keyway_wrap_buffer(KwBuffer* buffer, size_t bytes);

KEYWAY_C_API KwError* keyway_create_stream(KwDevice device, KwValue* to);
KEYWAY_C_API KwError* keyway_wrap_stream(KwDevice device, void* handle, KwValue* to);
KEYWAY_C_API KwError* keyway_current_stream(KwDevice device, KwValue* to);
/* Runs `body(context)` with the stream and its device current on this thread, and returns what it does. */
KEYWAY_C_API KwError* keyway_with_stream(const KwValue* stream, KwError* (*body)(void*), void* context);
KEYWAY_C_API KwError* keyway_synchronize_stream(const KwValue* stream);
KEYWAY_C_API KwError* keyway_hand_over(const KwValue* tensor, const KwValue* stream);

KEYWAY_C_API KwError* keyway_record_event(const KwValue* stream, int32_t timed, KwValue* to);
KEYWAY_C_API KwError* keyway_wait_event(const KwValue* stream, const KwValue* event);
/* With `wait`, the host waits until it is done. */
KEYWAY_C_API KwError* keyway_event_is_done(const KwValue* event, int32_t wait, int32_t* done);
KEYWAY_C_API KwError* keyway_elapsed_ns(const KwValue* start, const KwValue* end, int64_t* nanoseconds);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
