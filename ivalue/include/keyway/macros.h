// Attributes that the other headers share, and the compiler flags that they cannot be used with.
#pragma once

#include <version>

// Strings and vectors cross between libkeyway and its users, so both must lay them out alike.
#ifdef _GLIBCXX_DEBUG
#error "Keyway cannot be used with -D_GLIBCXX_DEBUG, which changes the standard containers. Use -D_GLIBCXX_ASSERTIONS."
#endif
#if defined(__GLIBCXX__) && !_GLIBCXX_USE_CXX11_ABI
#error "Keyway cannot be used with -D_GLIBCXX_USE_CXX11_ABI=0, which changes std::string."
#endif
namespace keyway::detail {
struct Padded {
  char first;
  void* second;
};
static_assert(alignof(Padded) == alignof(void*), "Keyway cannot be used with -fpack-struct or inside #pragma pack.");
}  // namespace keyway::detail

// Exports a function, class or variable from the shared library that defines it.
#define KEYWAY_API __attribute__((visibility("default")))

#ifdef __CUDACC__
#define KEYWAY_HOST_DEVICE __host__ __device__
#else
// Under nvcc, makes a function callable from both host and device code. With other compilers it is empty.
#define KEYWAY_HOST_DEVICE
#endif

#ifdef __CUDACC__
// Under nvcc it has no attribute, since nvcc warns about that.
#define KEYWAY_THREAD_LOCAL __thread
#else
// Declares a thread-local variable that is read with no function call. It needs a constant initializer and no
// destructor.
#define KEYWAY_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) __thread
#endif

// The condition as a bool, with a hint to the compiler that it is usually true. Unlike `[[likely]]`, it reaches each
// test in a condition that has several.
#define KEYWAY_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 1) != 0)
// As KEYWAY_LIKELY, but the hint is that the condition is usually false.
#define KEYWAY_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 0) != 0)
