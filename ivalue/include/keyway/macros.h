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

#define KEYWAY_API __attribute__((visibility("default")))

#ifdef __CUDACC__
#define KEYWAY_HOST_DEVICE __host__ __device__
#else
#define KEYWAY_HOST_DEVICE
#endif

#ifdef __CUDACC__  // nvcc warns about the attribute
#define KEYWAY_THREAD_LOCAL __thread
#else
#define KEYWAY_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) __thread
#endif

// Unlike [[likely]], these reach each test in a condition that has several.
#define KEYWAY_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 1) != 0)
#define KEYWAY_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 0) != 0)
