// The ids that a thread adds to and removes from each of its calls.
#pragma once

#include <keyway/type_id.h>

#include <cstdint>

namespace keyway {

// An id that is in both sets is excluded.
struct ThreadState {
  TensorTypeSet included;
  TensorTypeSet excluded;

  friend bool operator==(const ThreadState&, const ThreadState&) = default;
};

// The calling thread's state.
KEYWAY_API ThreadState thread_state() noexcept;

// Replaces the calling thread's state until the end of the scope. Guards nest.
class KEYWAY_API ThreadStateGuard {
 public:
  explicit ThreadStateGuard(ThreadState state) noexcept;
  ThreadStateGuard(const ThreadStateGuard&) = delete;
  ThreadStateGuard& operator=(const ThreadStateGuard&) = delete;
  ~ThreadStateGuard();

 private:
  ThreadState previous_;
};

class [[nodiscard]] IncludeGuard {
 public:
  explicit IncludeGuard(TensorTypeSet ids) noexcept
      : guard_({.included = thread_state().included | ids, .excluded = thread_state().excluded}) {}

 private:
  ThreadStateGuard guard_;
};

class [[nodiscard]] ExcludeGuard {
 public:
  explicit ExcludeGuard(TensorTypeSet ids) noexcept
      : guard_({.included = thread_state().included, .excluded = thread_state().excluded | ids}) {}

 private:
  ThreadStateGuard guard_;
};

namespace detail {

// What thread_state() returns, for calls to read inline.
extern KEYWAY_API KEYWAY_THREAD_LOCAL ThreadState current_thread_state;
// The same as ABI 1's calls read it: the ids to add, or every id if they must leave the call to the library.
extern KEYWAY_API KEYWAY_THREAD_LOCAL uint64_t thread_ids;

}  // namespace detail
}  // namespace keyway
