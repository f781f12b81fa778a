// parallel_for, and the hook through which a plugin gives it threads.
#pragma once

#include <keyway/function_ref.h>
#include <keyway/macros.h>

#include <cstdint>

namespace keyway {

using RangeFunction = FunctionRef<void(int64_t begin, int64_t end)>;

// Calls `body` on ranges that together make up [begin, end), perhaps on several threads at once, and returns when all
// have ended. A range of `grain` or fewer is never split. If a call throws, so does this. While a thread waits here it
// must run no work but this.
using Executor = void (*)(int64_t begin, int64_t end, int64_t grain, RangeFunction body);

// Returns the one before. With null, which is how a process starts, parallel_for is serial.
KEYWAY_API Executor set_executor(Executor executor) noexcept;
// For a guest, such as a plugin: sets `executor` only if the present one is `expected`, and returns whether it did.
KEYWAY_API bool replace_executor(Executor expected, Executor executor) noexcept;

// As an Executor does. On whichever thread, `body` has the caller's ThreadState, floating-point mode and current
// devices.
KEYWAY_API void parallel_for(int64_t begin, int64_t end, int64_t grain, RangeFunction body);

namespace detail {
// A pointer of the thread's that parallel_for also passes on to its workers. Autograd uses it.
KEYWAY_API void*& task_context() noexcept;
}  // namespace detail

}  // namespace keyway
