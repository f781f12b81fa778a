// The counts of work that went through the host because a backend had no kernel for it.
#pragma once

#include <keyway/type_id.h>

#include <cstdint>
#include <string>
#include <vector>

namespace keyway {

struct FallbackCount {
  std::string op;
  int64_t calls = 0;  // that succeeded
  int64_t bytes_to_cpu = 0;
  int64_t bytes_from_cpu = 0;
};

// Of the CPU fallback, and of the generic copy_, to and fill_ where they need more than one plain copy. The operator
// that moved the most bytes comes first: its kernel is the one to write next.
KEYWAY_API std::vector<FallbackCount> fallback_counts(TensorTypeId backend);

namespace detail {

// Adds one call, whatever `call.calls` is.
void count_call(TensorTypeId backend, const FallbackCount& call);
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
