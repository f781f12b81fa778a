// The counts of work that went through the host because a backend had no kernel for it.
#pragma once

#include <keyway/type_id.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace keyway {

// How much of one operator's work on one backend went through the host. See fallback_counts.
struct FallbackCount {
  // The operator's full name.
  std::string op;
  // The number of calls that went through the host and succeeded.
  int64_t calls = 0;
  // The bytes that those calls copied from the device to the CPU.
  int64_t bytes_to_cpu = 0;
  // The bytes that those calls copied from the CPU to the device.
  int64_t bytes_from_cpu = 0;
};

// Returns a copy of the counts for `backend`, from all threads, since the process began or reset_fallback was called.
// They cover the CPU fallback, and the composite kernels of `copy_`, `to` and `fill_` where those need more than one
// direct copy. The operator that moved the most bytes comes first, and among equals the one with the most calls. It is
// safe on any thread.
KEYWAY_API std::vector<FallbackCount> fallback_counts(TensorTypeId backend);

namespace detail {

// Adds one call, whatever `call.calls` is.
KEYWAY_API void count_call(TensorTypeId backend, const FallbackCount& call);
// Adds only the bytes, which a call that has been counted has moved since.
KEYWAY_API void count_bytes(TensorTypeId backend, const FallbackCount& moved);
// The backend of the last call that this thread has counted. Trace clears it, to see whether a call falls back.
std::optional<TensorTypeId>& last_counted_backend();
void reset_counts(TensorTypeId backend);

// Adds one call of a generic copy, under the name of this thread's outermost CopiesFor, or else core::copy_.
void count_copy(TensorTypeId backend, int64_t bytes_to_cpu, int64_t bytes_from_cpu);

class CopiesFor {
 public:
  // With an empty name they are not counted, for a caller that counts them itself.
  explicit CopiesFor(const char* op);
  CopiesFor(const CopiesFor&) = delete;
  CopiesFor& operator=(const CopiesFor&) = delete;
  ~CopiesFor();

 private:
  const char* outer_;
};

}  // namespace detail
}  // namespace keyway
