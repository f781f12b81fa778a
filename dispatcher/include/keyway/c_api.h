/* The C99 interface, for plugins in any language or toolchain. docs/compatibility.md has its rules.
 *
 * A function that returns KwError* gives null on success. Otherwise the caller owns the error, and frees it or returns
 * it to Keyway; the outputs are as they were. No exception crosses this interface. Strings end in a NUL unless they
 * come with a length. Pointers must not be null unless a comment allows it. An output `KwValue* to` must already hold a
 * value, if only None; that is released, and the caller owns the new one. */
#ifndef KEYWAY_C_API_H
#define KEYWAY_C_API_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The ABI version of these headers, for a KwPlugin's `abi_version`. */
#define KEYWAY_ABI_VERSION 3
/* Exports a function from its shared library. */
#define KEYWAY_C_API __attribute__((visibility("default")))
/* The two arguments for a registration's `file, line`, which error messages quote. The file may also be null. */
#define KEYWAY_HERE __FILE__, __LINE__

/* ---- Errors. */

/* A failure, with a code and a message. Whoever is given one owns it, and must free it with keyway_error_free or return
 * it to Keyway. Null means success. */
typedef struct KwError KwError;
/* The error codes that plugins most often need. Any other is also the number of a keyway::ErrorCode. */
enum { KEYWAY_INVALID_ARGUMENT = 0, KEYWAY_OUT_OF_MEMORY = 17, KEYWAY_BACKEND_FAILED = 18 };

/* Makes an error that the caller owns, with a copy of `message`, which may be null. An unknown `code` becomes
 * KEYWAY_BACKEND_FAILED. It never returns null: with no memory left, it gives an out-of-memory error. */
KEYWAY_C_API KwError* keyway_error_new(int32_t code, const char* message);
/* The error's code, which is the number of a keyway::ErrorCode. */
KEYWAY_C_API int32_t keyway_error_code(const KwError* error);
/* The error's message, which lasts until the error is freed. */
KEYWAY_C_API const char* keyway_error_message(const KwError* error);
/* Frees an error. `error` may be null. */
KEYWAY_C_API void keyway_error_free(KwError* error);

/* ---- Values. */

/* The kinds of value, one of which is the low byte of a KwValue's `tag`. */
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
/* The dtypes, which are the types of a tensor's elements. */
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
  /* This dtype and all after it are storage dtypes, whose elements are one byte each. The kernels of a plugin that
   * states ABI version 1 are never given them. */
  KEYWAY_FLOAT8_E4M3FN,
  KEYWAY_FLOAT8_E5M2,
  KEYWAY_FLOAT8_E4M3FNUZ,
  KEYWAY_FLOAT8_E5M2FNUZ,
  KEYWAY_FLOAT8_E8M0FNU,
  KEYWAY_FLOAT4_E2M1FN_X2
};
/* The layouts of a tensor: dense, sparse in coordinate form, or in a form that only its backend knows. */
enum { KEYWAY_STRIDED, KEYWAY_SPARSE, KEYWAY_OPAQUE_LAYOUT };

/* An argument or a result of any type; in C++, an IValue. All zeros is None. A bool (0 or 1), int, float, dtype or
 * layout is read and written in place, with its kind of value as the whole `tag`. The others need functions such as
 * keyway_make_string and keyway_read_string, and whoever made one releases it with keyway_value_clear. A function's
 * output `to` must already hold a value, if only None, which the function releases. */
typedef struct KwValue {
  union {
    int64_t integer; /* A bool, int, dtype or layout. */
    double real;     /* A float. */
  } as;              /* The contents, for the kinds of value that are read in place. */
  uint64_t tag;      /* Its low byte is the kind of value, such as KEYWAY_INT. The rest is Keyway's. */
} KwValue;

/* A device: a dense backend, and which of its devices is meant. */
typedef struct KwDevice {
  int32_t type;  /* The id of its dense backend; 0 is the CPU. */
  int32_t index; /* -1 if the backend has one device. If it has several, -1 means the thread's current one. */
} KwDevice;

/* The dtype, layout and device for a new tensor; in a schema, `TensorOptions`. Each may be unset. */
typedef struct KwOptions {
  int32_t dtype;   /* A dtype such as KEYWAY_FLOAT32, or -1 if unset. */
  int32_t layout;  /* A layout such as KEYWAY_STRIDED, or -1 if unset. */
  KwDevice device; /* Its `type` is -1 if it is unset. */
} KwOptions;

/* Describes a dense tensor, for keyway_read_tensor and keyway_make_tensor. It owns nothing. */
typedef struct KwTensor {
  void* data;             /* The address of the first element; null on Meta. */
  KwDevice device;        /* Where the elements are. */
  int32_t dtype;          /* A dtype such as KEYWAY_FLOAT32. */
  int32_t rank;           /* The number of dimensions. */
  const int64_t* sizes;   /* One for each dimension. It may be null if there are none. */
  const int64_t* strides; /* One for each dimension, in elements. Null makes a new tensor row-major. */
} KwTensor;

/* Sets `to` to a copy of `from` that the caller owns, as a kernel must to keep or return an argument. A copy of a
 * tensor shares its elements. */
KEYWAY_C_API KwError* keyway_value_copy(const KwValue* from, KwValue* to);
/* Releases what `value` holds, and leaves it None. */
KEYWAY_C_API void keyway_value_clear(KwValue* value);

/* Gives a complex number's real and then imaginary part. Any other kind of value is an error. */
KEYWAY_C_API KwError* keyway_read_complex(const KwValue* value, double parts[2]);
/* Gives a string's bytes, which need not end in a NUL and last as long as `value` does. Any other kind of value is an
 * error. */
KEYWAY_C_API KwError* keyway_read_string(const KwValue* value, const char** text, size_t* length);
/* Describes a dense tensor. The pointers in `tensor` last as long as `value` does. Any other value is an error. */
KEYWAY_C_API KwError* keyway_read_tensor(const KwValue* value, KwTensor* tensor);
/* Reads a KEYWAY_OPTIONS value, or a KEYWAY_DEVICE one as options with only a device. Any other is an error. */
KEYWAY_C_API KwError* keyway_read_options(const KwValue* value, KwOptions* options);
/* Gives the number of items in a list, tuple or dict. A dict has two for each entry: its key and its value. */
KEYWAY_C_API KwError* keyway_read_count(const KwValue* value, size_t* count);
/* Sets `to` to a copy of an item of a list, tuple or dict, which the caller owns. A dict's items are its keys and
 * values in turn. An `index` out of range is an error. */
KEYWAY_C_API KwError* keyway_read_item(const KwValue* value, size_t index, KwValue* to);

/* Sets `to` to a complex number, which the caller must clear. */
KEYWAY_C_API KwError* keyway_make_complex(double real, double imaginary, KwValue* to);
/* Sets `to` to a copy of `length` bytes of `text`, which the caller must clear. With no bytes, `text` may be null. */
KEYWAY_C_API KwError* keyway_make_string(const char* text, size_t length, KwValue* to);
/* Sets `to` to a device. It is an error if the type is not a dense backend, or the index is not valid for it. */
KEYWAY_C_API KwError* keyway_make_device(KwDevice device, KwValue* to);
/* Sets `to` to tensor options. An unknown dtype, layout or device is an error. */
KEYWAY_C_API KwError* keyway_make_options(const KwOptions* options, KwValue* to);
/* Sets `to` to a container of copies of `items`, which the caller must clear. `kind` is KEYWAY_LIST, KEYWAY_TUPLE or
 * KEYWAY_DICT. A dict's items are its keys and values in turn; an odd count, a repeated key or a key that is a
 * container is an error. With a `count` of 0, `items` may be null. */
KEYWAY_C_API KwError* keyway_make_items(int32_t kind, const KwValue* items, size_t count, KwValue* to);
/* Sets `to` to a dense tensor as described, which the caller must clear. The sizes and strides are copied. With null
 * `data` and a null `release`, it allocates uninitialized elements. Otherwise it wraps that memory, which must be
 * aligned for the dtype and reach every element. Unless this fails, `release(context)`, if given, runs once the memory
 * is no longer used. */
KEYWAY_C_API KwError* keyway_make_tensor(const KwTensor* tensor, void (*release)(void*), void* context, KwValue* to);
/* As keyway_make_tensor, but over memory that must not be written, so it never allocates. A call that would write to
 * the tensor, or to a view of it, is an error. */
KEYWAY_C_API KwError* keyway_make_read_only_tensor(const KwTensor* tensor, void (*release)(void*), void* context,
                                                   KwValue* to);
/* Gives 1 if a tensor's memory must not be written, and otherwise 0. Any other kind of value is an error. */
KEYWAY_C_API KwError* keyway_is_read_only(const KwValue* tensor, int32_t* read_only);

/* ---- Calls. */

/* A handle to an operator with one schema. It lasts for the process, is never freed, and may be used on any thread.
 * While the operator is not defined with that schema, calls are errors. */
typedef struct KwOperator KwOperator;

/* Gives the id of the backend or layer called `name`, such as "CPU". An unknown name is an error. */
KEYWAY_C_API KwError* keyway_find_id(const char* name, int32_t* id);
/* Finds the operator "ns::name" or "ns::name.overload". The handle lasts for the process. An unknown name is an error
 * that gives the nearest ones. */
KEYWAY_C_API KwError* keyway_find_op(const char* name, const KwOperator** op);
/* The operator's name, with its overload if it has one. The text lasts for the process. */
KEYWAY_C_API const char* keyway_op_name(const KwOperator* op);
/* Sets `to` to the operator's schema as a string, which the caller must clear. */
KEYWAY_C_API KwError* keyway_op_schema(const KwOperator* op, KwValue* to);

/* One call of an operator: what a caller gives keyway_call, and what a kernel is given. */
typedef struct KwCall {
  const KwOperator* op; /* The operator that is called. */
  const KwValue* args;  /* In the schema's order. They are borrowed: to keep one, use keyway_value_copy. */
  size_t arg_count;     /* A caller may leave out trailing arguments with defaults. A kernel gets them all. */
  KwValue* results;     /* Values, if only None, that the call replaces. The caller owns and clears the new ones. */
  size_t result_count;  /* At least the schema's number of results; in a kernel, exactly that. */
  uint64_t below;       /* In a kernel, the call's ids below its own, for keyway_redispatch. Bit N is the id N. */
} KwCall;

/* Calls an operator, on the ids that its arguments and the thread give; `below` is ignored. The arguments are borrowed,
 * and must have exactly the schema's types. On failure the results are as they were. It is safe on any thread. */
KEYWAY_C_API KwError* keyway_call(const KwCall* call);
/* As keyway_call, but for a kernel that passes its call on: it runs the highest id of `below`. It compares no devices
 * and increases no tensor's version, since the outer call does both. */
KEYWAY_C_API KwError* keyway_redispatch(const KwCall* call);
/* Runs `body(context)` with more ids included in and excluded from this thread's calls, and returns what `body` does.
 * Bit N of each set is the id N. An id that is in both is excluded. */
KEYWAY_C_API KwError* keyway_with_ids(uint64_t included, uint64_t excluded, KwError* (*body)(void*), void* context);

/* Loads a plugin from a file, or an installed one by its bare name. On failure nothing of it is registered. With a null
 * `path` it loads all the default plugins, and returns the first failure. */
KEYWAY_C_API KwError* keyway_load_plugin(const char* path);

/* ---- Registration. */

/* What a plugin's entry point registers with. Keyway owns it. The registrations take effect together when the entry
 * point returns, and most mistakes in them are reported only then, together, as the error of loading the plugin. */
typedef struct KwLibrary KwLibrary;
/* As a KwKernel's `id`, it makes a composite kernel: one that is written in terms of other operators, and serves every
 * backend that has no kernel of its own. */
enum { KEYWAY_COMPOSITE = -1 };

/* Describes a kernel or a fallback, for keyway_add_kernel, which copies it. */
typedef struct KwKernel {
  uint32_t size;  /* Set it to `sizeof(KwKernel)`. */
  int32_t id;     /* The backend or layer that it serves, or KEYWAY_COMPOSITE, which a fallback cannot have. */
  const char* op; /* The operator's name. Null makes a fallback, for every operator with nothing else for `id`. */
  /* The kernel. It must set every result, or return an error; the results start as None. The arguments have been
   * checked against the schema. It may run on several threads at once. */
  KwError* (*run)(void* context, const KwCall* call);
  void* context; /* The argument of `run` and `destroy`, for your own state. */
  /* Ends `context`, and may be null. It runs once the kernel has been removed and the last call has left it. It also
   * runs if the kernel is refused, unless `size` is too small. */
  void (*destroy)(void* context);
  /* Its priority: of the kernels for one operator and id, the highest rank runs. Equal ranks are an error, as is one
   * that does not fit an int. */
  int64_t rank;
} KwKernel;

/* Describes a dense backend, for keyway_add_backend, as keyway::DeviceFunctions does in C++. KwRuntime, in
 * <keyway/c_devices.h>, can also describe streams, events and a memory cache. */
typedef struct KwBackend {
  uint32_t size;    /* Set it to `sizeof(KwBackend)`. */
  const char* name; /* The name of the backend and of its device. */
  /* Sets `*data` to new memory on `device`, or to null if it is out of memory. It is never asked for 0 bytes. */
  KwError* (*allocate)(size_t bytes, KwDevice device, void** data);
  /* Frees what `allocate` gave. It may run on any thread, and after the plugin was unloaded. */
  void (*release)(void* data);
  /* Copies bytes between ranges that do not overlap. One side is this backend, and the other is this backend or the
   * CPU. The CPU side may be read or reused as soon as this returns. */
  KwError* (*copy)(void* to, KwDevice to_device, const void* from, KwDevice from_device, size_t bytes);
  /* Gives the calling thread's current device. Leave it and `set_device` null unless the backend has several
   * devices. */
  KwError* (*current_device)(int32_t* index);
  /* Makes a device the calling thread's current one. Give it only together with `current_device`. */
  KwError* (*set_device)(int32_t index);
} KwBackend;

/* Defines an operator from a schema such as "demo::twice(Tensor x) -> Tensor". Unless `mixed_devices` is other than 0,
 * a call with arguments on different devices is refused. A bad schema, or a name that is already defined, is reported
 * when the entry point returns. */
KEYWAY_C_API KwError* keyway_define(KwLibrary* library, const char* schema, int32_t mixed_devices, const char* file,
                                    int32_t line);
/* Gives an operator that is already defined a shape rule, as keyway::def_shapes does. A bad rule is reported when the
 * entry point returns. */
KEYWAY_C_API KwError* keyway_define_shapes(KwLibrary* library, const char* op, const char* rule, const char* file,
                                           int32_t line);
/* For a kernel: returns an error unless its call's arguments fit the operator's shape rule. */
KEYWAY_C_API KwError* keyway_check_shapes(const KwCall* call);
/* Says that an operator that is already defined is not pure, as keyway::def_impure does. */
KEYWAY_C_API KwError* keyway_define_impure(KwLibrary* library, const char* op, const char* file, int32_t line);
/* Registers a kernel or a fallback, and takes over its `context`. Another plugin's operator need not be defined yet.
 * Most mistakes, such as a rank that is taken, are reported when the entry point returns. */
KEYWAY_C_API KwError* keyway_add_kernel(KwLibrary* library, const KwKernel* kernel, const char* file, int32_t line);
/* As keyway_add_kernel, but the kernel runs only where `when` returns other than 0 for the call's arguments. Otherwise
 * the next one does: that of a lower rank, the composite kernel, or the fallback. `when` may be asked more than once in
 * a call; if it is null, there is no condition. */
KEYWAY_C_API KwError* keyway_add_conditional_kernel(KwLibrary* library, const KwKernel* kernel,
                                                    int32_t (*when)(const KwValue* args, size_t count),
                                                    const char* file, int32_t line);
/* Declares a layer, which runs before the backend and passes the call on, and gives its id. It runs before the layers
 * in `above` and after those in `below`, which need not exist yet. Each is null, or an array of names that ends in a
 * null. One name always gives the same id, and all its declarations must agree. */
KEYWAY_C_API KwError* keyway_add_layer(KwLibrary* library, const char* name, const char* const* above,
                                       const char* const* below, int32_t* id, const char* file, int32_t line);
/* Provides a dense backend, and with it a device of the same name, and gives its id. `backend` is copied. A missing
 * `allocate` or `copy`, or a backend that is already provided, is reported when the entry point returns. */
KEYWAY_C_API KwError* keyway_add_backend(KwLibrary* library, const KwBackend* backend, int32_t* id, const char* file,
                                         int32_t line);
/* Gives the backend with the id `backend` a fallback that runs an operator's CPU kernel on copies of its tensors.
 * docs/backends.md has its limits. It is an error for the CPU, Meta or a layer. */
KEYWAY_C_API KwError* keyway_add_cpu_fallback(KwLibrary* library, int32_t backend, const char* file, int32_t line);

/* How a plugin describes itself, through keyway_c_plugin. */
typedef struct KwPlugin {
  uint32_t size;        /* Set it to `sizeof(KwPlugin)`. */
  uint32_t abi_version; /* The least that the plugin needs, usually KEYWAY_ABI_VERSION. An older Keyway refuses it. */
  const char* name;     /* The plugin's name, which appears in error messages. */
  /* Registers everything, each time the plugin is loaded. If it returns an error, nothing is registered. */
  KwError* (*entry_point)(KwLibrary* library);
} KwPlugin;

/* The one function that a plugin defines. It returns the same static struct each time. */
KEYWAY_C_API const KwPlugin* keyway_c_plugin(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
