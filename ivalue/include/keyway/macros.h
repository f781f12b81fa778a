// Attributes that the other headers share.
#pragma once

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
