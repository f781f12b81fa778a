#include <absl/cleanup/cleanup.h>
#include <keyway/detail/float_mode.h>
#include <keyway/detail/framework.h>
#include <keyway/device.h>
#include <keyway/error.h>
#include <keyway/list_ref.h>
#include <keyway/parallel.h>
#include <keyway/streams.h>
#include <keyway/thread_state.h>

#include <algorithm>
#include <atomic>

namespace keyway {
namespace {

constinit std::atomic<Executor> current_executor{nullptr};
constinit std::atomic<int64_t> requested{0};
constinit std::atomic<int (*)() noexcept> thread_counter{nullptr};

bool has_framework_threads() { return detail::framework != nullptr && detail::framework->executor != nullptr; }

void on_devices(ListRef<Device> devices, FunctionRef<void()> body) {
  if (devices.empty()) return body();
  const DeviceGuard guard(devices[0]);
  on_devices(devices.subspan(1), body);
}

void on_streams(ListRef<Stream> streams, FunctionRef<void()> body) {
  if (streams.empty()) return body();
  const StreamGuard guard(streams[0]);
  on_streams(streams.subspan(1), body);
}

}  // namespace

void*& detail::task_context() noexcept {
  static KEYWAY_THREAD_LOCAL void* context = nullptr;
  return context;
}

Executor set_executor(Executor executor) noexcept { return current_executor.exchange(executor); }

bool replace_executor(Executor expected, Executor executor) noexcept {
  return current_executor.compare_exchange_strong(expected, executor);
}

void set_num_threads(int64_t count) {
  if (count < 1) fail(ErrorCode::InvalidArgument, "The number of threads must be at least 1, but is ", count, ".");
  requested = count;
}

int64_t get_num_threads() noexcept {
  if (has_framework_threads()) return detail::requested_threads() == 1 ? 1 : detail::framework->thread_count();
  const auto count = thread_counter.load();
  return count != nullptr ? count() : 1;
}

int64_t detail::requested_threads() noexcept { return requested.load(std::memory_order_relaxed); }

void detail::count_threads_with(int (*count)() noexcept) noexcept { thread_counter = count; }

void parallel_for(int64_t begin, int64_t end, int64_t grain, RangeFunction body) {
  if (begin >= end) return;
  grain = std::max<int64_t>(grain, 1);
  const Executor executor =
      has_framework_threads() ? detail::framework->executor : current_executor.load(std::memory_order_acquire);
  if (executor == nullptr || detail::requested_threads() == 1 ||
      static_cast<uint64_t>(end) - static_cast<uint64_t>(begin) <= static_cast<uint64_t>(grain)) {
    return body(begin, end);
  }
  const ThreadState state = thread_state();
  void* const context = detail::task_context();
  const detail::FloatMode mode;
  const std::vector<Device> devices = current_devices();
  const std::vector<Stream> streams = detail::chosen_streams();
  executor(begin, end, grain, [&](int64_t from, int64_t to) {
    const ThreadStateGuard ids(state);
    const absl::Cleanup restore = [own = std::exchange(detail::task_context(), context)] {
      detail::task_context() = own;
    };
    const detail::FloatModeGuard floats(mode);
    on_devices(devices, [&] { on_streams(streams, [&] { body(from, to); }); });
  });
}

}  // namespace keyway
