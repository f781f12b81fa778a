// The executor that runs parallel_for on oneTBB.
#pragma once

namespace keyway::cpu {

// KEYWAY_NUM_THREADS, or no limit. An error if it is not a positive integer.
int wanted_threads();
void set_thread_count(int count);
// That, capped at the cores that the process may use.
int thread_count() noexcept;

// These install and remove the executor. oneTBB is first touched by work that is large enough to split.
void start_threads() noexcept;
void stop_threads() noexcept;

}  // namespace keyway::cpu
