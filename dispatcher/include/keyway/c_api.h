/* The C99 interface, for plugins in any language or toolchain. docs/compatibility.md has its rules.
 *
 * A function that returns KwError* gives null on success. Otherwise the caller owns the error, and frees it or returns
 * it to Keyway; the outputs are as they were. No exception crosses this interface. Strings end in a NUL unless they
 * come with a length. Pointers must not be null unless a comment allows it. */
#ifndef KEYWAY_C_API_H
#define KEYWAY_C_API_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KEYWAY_ABI_VERSION 2
#define KEYWAY_C_API __attribute__((visibility("default")))
/* For each `file, line` pair. The file may be null. */
#define KEYWAY_HERE __FILE__, __LINE__

/* ---- Errors. A code is the number of a keyway::ErrorCode. */

typedef struct KwError KwError;
enum { KEYWAY_INVALID_ARGUMENT = 0, KEYWAY_OUT_OF_MEMORY = 17, KEYWAY_BACKEND_FAILED = 18 };

KEYWAY_C_API KwError* keyway_error_new(int32_t code, const char* message);
KEYWAY_C_API int32_t keyway_error_code(const KwError* error);
KEYWAY_C_API const char* keyway_error_message(const KwError* error);
KEYWAY_C_API void keyway_error_free(KwError* error); /* may be null */

/* ---- Values. */

enum {
  KEYWAY_NONE,
  KEYWAY_BOOL,
  KEYWAY_INT,
  KEYWAY_FLOAT,
  KEYWAY_COMPLEX,
  KEYWAY_STRING,
  KEYWAY_TENSOR,
  KEYWAY_DEVICE,
  KEYWAY_DTYPE,
  KEYWAY_LAYOUT,
  KEYWAY_OPTIONS,
  KEYWAY_LIST,
  KEYWAY_TUPLE,
  KEYWAY_DICT,
  KEYWAY_OPAQUE
};
enum {
  KEYWAY_BOOL8,
  KEYWAY_UINT8,
  KEYWAY_UINT16,
  KEYWAY_UINT32,
  KEYWAY_UINT64,
  KEYWAY_INT8,
  KEYWAY_INT16,
  KEYWAY_INT32,
  KEYWAY_INT64,
  KEYWAY_FLOAT16,
  KEYWAY_BFLOAT16,
  KEYWAY_FLOAT32,
  KEYWAY_FLOAT64,
  KEYWAY_COMPLEX64,
  KEYWAY_COMPLEX128,
  /* The kernels of a plugin that states ABI version 1 are never given these. Each element is one byte. */
  KEYWAY_FLOAT8_E4M3FN,
  KEYWAY_FLOAT8_E5M2,
  KEYWAY_FLOAT8_E4M3FNUZ,
  KEYWAY_FLOAT8_E5M2FNUZ,
  KEYWAY_FLOAT8_E8M0FNU,
  KEYWAY_FLOAT4_E2M1FN_X2
};
enum { KEYWAY_STRIDED, KEYWAY_SPARSE };

/* An IValue. Its kind is the low byte of `tag`, and all zeros is None. A bool (0 or 1), int, float, dtype or layout is
 * read and written in place, with the kind as the whole tag. The other kinds need the functions below, and whoever made
 * one clears it. Each `to` must hold a value, which is released. */
typedef struct KwValue {
  union {
    int64_t integer;
    double real;
  } as;
  uint64_t tag;
} KwValue;

typedef struct KwDevice {
  int32_t type;  /* the id of its dense backend; 0 is the CPU */
  int32_t index; /* -1 if that has one device */
} KwDevice;

/* Each of the three may be unset, as -1. */
typedef struct KwOptions {
  int32_t dtype;
  int32_t layout;
  KwDevice device;
} KwOptions;

typedef struct KwTensor {
  void* data; /* the first element; null on Meta */
  KwDevice device;
  int32_t dtype;
  int32_t rank;
  const int64_t* sizes;
  const int64_t* strides; /* in elements; null makes a tensor row-major */
} KwTensor;

KEYWAY_C_API KwError* keyway_value_copy(const KwValue* from, KwValue* to);
KEYWAY_C_API void keyway_value_clear(KwValue* value);

/* What these point at lasts as long as the value does. */
KEYWAY_C_API KwError* keyway_read_complex(const KwValue* value, double parts[2]);
KEYWAY_C_API KwError* keyway_read_string(const KwValue* value, const char** text, size_t* length);
KEYWAY_C_API KwError* keyway_read_tensor(const KwValue* value, KwTensor* tensor);
KEYWAY_C_API KwError* keyway_read_options(const KwValue* value, KwOptions* options); /* of options or a device */
/* Of a list, tuple or dict. A dict's items are its keys and values in turn. */
KEYWAY_C_API KwError* keyway_read_count(const KwValue* value, size_t* count);
KEYWAY_C_API KwError* keyway_read_item(const KwValue* value, size_t index, KwValue* to);

KEYWAY_C_API KwError* keyway_make_complex(double real, double imaginary, KwValue* to);
KEYWAY_C_API KwError* keyway_make_string(const char* text, size_t length, KwValue* to);
KEYWAY_C_API KwError* keyway_make_device(KwDevice device, KwValue* to);
KEYWAY_C_API KwError* keyway_make_options(const KwOptions* options, KwValue* to);
KEYWAY_C_API KwError* keyway_make_items(int32_t kind, const KwValue* items, size_t count, KwValue* to);
/* With null data and a null `release` it allocates. Otherwise it wraps that memory, and unless this fails,
 * `release(context)` runs once the memory is no longer used. */
KEYWAY_C_API KwError* keyway_make_tensor(const KwTensor* tensor, void (*release)(void*), void* context, KwValue* to);
/* The same over memory that must not be written, so it never allocates. A call that would write to it is an error. */
KEYWAY_C_API KwError* keyway_make_read_only_tensor(const KwTensor* tensor, void (*release)(void*), void* context,
                                                   KwValue* to);
KEYWAY_C_API KwError* keyway_is_read_only(const KwValue* tensor, int32_t* read_only); /* 0 or 1 */

/* ---- Calls. An operator's handle and name last for the process. Arguments are borrowed. */

typedef struct KwOperator KwOperator;

KEYWAY_C_API KwError* keyway_find_id(const char* name, int32_t* id);
KEYWAY_C_API KwError* keyway_find_op(const char* name, const KwOperator** op);
KEYWAY_C_API const char* keyway_op_name(const KwOperator* op);
KEYWAY_C_API KwError* keyway_op_schema(const KwOperator* op, KwValue* to);

typedef struct KwCall {
  const KwOperator* op;
  const KwValue* args;
  size_t arg_count;
  KwValue* results;
  size_t result_count;
  uint64_t below; /* in a kernel, the ids below its own; bit N is the id N */
} KwCall;

KEYWAY_C_API KwError* keyway_call(const KwCall* call);       /* ignores `below` */
KEYWAY_C_API KwError* keyway_redispatch(const KwCall* call); /* runs the highest id of `below` */
/* Runs `body(context)` with more ids included and excluded on this thread, and returns what it does. */
KEYWAY_C_API KwError* keyway_with_ids(uint64_t included, uint64_t excluded, KwError* (*body)(void*), void* context);

/* With a null path it loads the default plugins, and returns the first failure. */
KEYWAY_C_API KwError* keyway_load_plugin(const char* path);

/* ---- Registration. Each struct begins with its own sizeof. */

typedef struct KwLibrary KwLibrary;
enum { KEYWAY_COMPOSITE = -1 };

typedef struct KwKernel {
  uint32_t size;
  int32_t id;     /* or KEYWAY_COMPOSITE */
  const char* op; /* null for a fallback */
  /* It must set every result; they start as None. It may run on several threads at once. */
  KwError* (*run)(void* context, const KwCall* call);
  void* context;
  void (*destroy)(void* context); /* may be null; runs after the last call, or if a whole struct is refused */
  int64_t rank;
} KwKernel;

/* As keyway::DeviceFunctions. KwRuntime, in <keyway/c_devices.h>, has these and much more. */
typedef struct KwBackend {
  uint32_t size;
  const char* name;
  KwError* (*allocate)(size_t bytes, KwDevice device, void** data); /* null data means out of memory */
  void (*release)(void* data);
  KwError* (*copy)(void* to, KwDevice to_device, const void* from, KwDevice from_device, size_t bytes);
  /* Both null, unless it has several devices. */
  KwError* (*current_device)(int32_t* index);
  KwError* (*set_device)(int32_t index);
} KwBackend;

/* Most mistakes in these are reported together, when the entry point returns. */
KEYWAY_C_API KwError* keyway_define(KwLibrary* library, const char* schema, int32_t mixed_devices, const char* file,
                                    int32_t line);
KEYWAY_C_API KwError* keyway_add_kernel(KwLibrary* library, const KwKernel* kernel, const char* file, int32_t line);
/* The same for a kernel that runs only where `when` returns other than 0. Otherwise the next one does: that of a lower
 * rank, the composite kernel, or the fallback. */
KEYWAY_C_API KwError* keyway_add_conditional_kernel(KwLibrary* library, const KwKernel* kernel,
                                                    int32_t (*when)(const KwValue* args, size_t count),
                                                    const char* file, int32_t line);
/* `above` and `below` are null, or arrays of layers' names that end in a null. */
KEYWAY_C_API KwError* keyway_add_layer(KwLibrary* library, const char* name, const char* const* above,
                                       const char* const* below, int32_t* id, const char* file, int32_t line);
KEYWAY_C_API KwError* keyway_add_backend(KwLibrary* library, const KwBackend* backend, int32_t* id, const char* file,
                                         int32_t line);
KEYWAY_C_API KwError* keyway_add_cpu_fallback(KwLibrary* library, int32_t backend, const char* file, int32_t line);

typedef struct KwPlugin {
  uint32_t size;
  uint32_t abi_version; /* the least that the plugin needs */
  const char* name;
  KwError* (*entry_point)(KwLibrary* library);
} KwPlugin;

/* The one function that a plugin defines. It returns the same static struct each time. */
KEYWAY_C_API const KwPlugin* keyway_c_plugin(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
