#include <keyway/parallel.h>
#include <keyway/thread_state.h>

#include <algorithm>
#include <atomic>

namespace keyway {
namespace {

constinit std::atomic<Executor> current_executor{nullptr};

}  // namespace

Executor set_executor(Executor executor) noexcept { return current_executor.exchange(executor); }

void parallel_for(int64_t begin, int64_t end, int64_t grain, RangeFunction body) {
  if (begin >= end) return;
  grain = std::max<int64_t>(grain, 1);
  const Executor executor = current_executor.load(std::memory_order_acquire);
  if (executor == nullptr ||
      static_cast<uint64_t>(end) - static_cast<uint64_t>(begin) <= static_cast<uint64_t>(grain)) {
    return body(begin, end);
  }
  executor(begin, end, grain, [body, state = thread_state()](int64_t from, int64_t to) {
    const ThreadStateGuard guard(state);
    body(from, to);
  });
}

}  // namespace keyway
