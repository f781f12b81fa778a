// The ids that a thread adds to and removes from each of its calls.
#pragma once

#include <keyway/type_id.h>

#include <cstdint>

namespace keyway {

// The ids that a thread adds to and removes from each of its calls. An id that is in both sets is excluded. Both are
// empty on a new thread. A redispatch ignores them.
struct ThreadState {
  TensorTypeSet included;  // The ids that each call has besides those of its arguments.
  TensorTypeSet excluded;  // The ids that no call has, even if an argument does.

  friend bool operator==(const ThreadState&, const ThreadState&) = default;
};

// A copy of the calling thread's included and excluded ids, which a ThreadStateGuard can restore on any thread.
KEYWAY_API ThreadState thread_state() noexcept;

// Replaces the calling thread's included and excluded ids until the end of the scope. Guards nest, and each must end on
// the thread that made it.
class KEYWAY_API ThreadStateGuard {
 public:
  // Makes `state` the calling thread's, and keeps the previous one to restore.
  explicit ThreadStateGuard(ThreadState state) noexcept;
  ThreadStateGuard(const ThreadStateGuard&) = delete;
  ThreadStateGuard& operator=(const ThreadStateGuard&) = delete;
  ~ThreadStateGuard();

 private:
  ThreadState previous_;
};

// Adds ids to each of the calling thread's calls until the end of the scope, as to turn a layer on. An id that the
// thread excludes stays excluded. Guards nest.
class [[nodiscard]] IncludeGuard {
 public:
  // Includes `ids`, besides those that the thread already includes.
  explicit IncludeGuard(TensorTypeSet ids) noexcept
      : guard_({.included = thread_state().included | ids, .excluded = thread_state().excluded}) {}

 private:
  ThreadStateGuard guard_;
};

// Removes ids from each of the calling thread's calls until the end of the scope, as to turn a layer off. It wins over
// the arguments' ids and over any IncludeGuard. Guards nest.
class [[nodiscard]] ExcludeGuard {
 public:
  // Excludes `ids`, besides those that the thread already excludes.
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
