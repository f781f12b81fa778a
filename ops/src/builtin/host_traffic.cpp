#include <keyway/detail/fork.h>
#include <keyway/host_traffic.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

namespace keyway {
namespace {

using Counts = std::map<std::string, FallbackCount>;

constinit std::mutex mutex;  // for every backend's Counts
[[maybe_unused]] const bool kForkSafe = detail::hold_across_fork<mutex>();

KEYWAY_THREAD_LOCAL const char* copying_for = nullptr;

Counts& counts_of(TensorTypeId backend) {
  static auto* const kCounts = new std::array<Counts, kMaxTypeIds>;
  return (*kCounts)[backend.index()];
}

void add_count(TensorTypeId backend, const FallbackCount& moved, int64_t calls) {
  Counts& by_name = counts_of(backend);
  const std::lock_guard lock(mutex);
  FallbackCount& count = by_name.try_emplace(moved.op, FallbackCount{.op = moved.op}).first->second;
  count.calls += calls;
  count.bytes_to_cpu += moved.bytes_to_cpu;
  count.bytes_from_cpu += moved.bytes_from_cpu;
}

}  // namespace

std::vector<FallbackCount> fallback_counts(TensorTypeId backend) {
  const Counts& by_name = counts_of(backend);
  const std::lock_guard lock(mutex);
  std::vector<FallbackCount> counts;
  counts.reserve(by_name.size());
  for (const auto& [name, count] : by_name) counts.push_back(count);
  std::ranges::sort(counts, {}, [](const FallbackCount& count) {
    return std::tuple(-count.bytes_to_cpu - count.bytes_from_cpu, -count.calls, std::string_view(count.op));
  });
  return counts;
}

void detail::count_call(TensorTypeId backend, const FallbackCount& call) {
  add_count(backend, call, 1);
  last_counted_backend() = backend;
}

void detail::count_bytes(TensorTypeId backend, const FallbackCount& moved) { add_count(backend, moved, 0); }

std::optional<TensorTypeId>& detail::last_counted_backend() {
  static thread_local constinit std::optional<TensorTypeId> last;
  return last;
}

void detail::reset_counts(TensorTypeId backend) {
  Counts& by_name = counts_of(backend);
  const std::lock_guard lock(mutex);
  by_name.clear();
}

void detail::count_copy(TensorTypeId backend, int64_t bytes_to_cpu, int64_t bytes_from_cpu) {
  const std::string op = copying_for != nullptr ? copying_for : "core::copy_";
  if (!op.empty()) count_call(backend, {.op = op, .bytes_to_cpu = bytes_to_cpu, .bytes_from_cpu = bytes_from_cpu});
}

detail::CopiesFor::CopiesFor(const char* op) : outer_(copying_for) {
  if (outer_ == nullptr) copying_for = op;
}

detail::CopiesFor::~CopiesFor() { copying_for = outer_; }

}  // namespace keyway
