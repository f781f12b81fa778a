#include "registry/kernel_record.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <tuple>

namespace keyway::detail {
namespace {

// Threads count on separate cache lines, so that they do not slow each other.
constexpr uint32_t kCounters = 16;

struct alignas(64) Counter {
  std::atomic<uint32_t> calls{0};
};

// Every access below is sequentially consistent. A caller counts itself and then reads the slot again; the registry
// replaces the slot and then reads the counts. So either the caller sees the replacement or the registry sees the
// caller.
struct StatefulRecord : GuardedRecord {
  // Odd while retired. It only grows, so an observation cannot be mistaken for a later one.
  std::atomic<uint64_t> life{0};
  StatefulRecord* next_free = nullptr;
  std::array<Counter, kCounters> counters;
};

struct Pool {
  std::mutex mutex;
  std::map<std::tuple<const void*, const void*, std::string>, std::unique_ptr<KernelRecord>> interned;
  StatefulRecord* first_free = nullptr;
};

Pool& pool() {
  static auto* const kPool = new Pool;
  return *kPool;
}

StatefulRecord& stateful(const KernelRecord& record) {
  return static_cast<StatefulRecord&>(const_cast<KernelRecord&>(record));
}

std::atomic<uint32_t>& own_counter(const KernelRecord& record) {
  static constinit std::atomic<uint32_t> threads{0};
  static KEYWAY_THREAD_LOCAL uint32_t number = 0;
  if (number == 0) number = (threads.fetch_add(1, std::memory_order_relaxed) % kCounters) + 1;
  return stateful(record).counters[number - 1].calls;
}

void reclaim_if_idle(StatefulRecord& record) noexcept {
  uint64_t life = record.life.load();
  if (life % 2 == 0 || std::ranges::any_of(record.counters, [](const Counter& each) { return each.calls.load() != 0; }))
    return;
  if (!record.life.compare_exchange_strong(life, life + 1)) return;
  if (record.kernel.destroy != nullptr) record.kernel.destroy(record.kernel.context);
  const std::lock_guard lock(pool().mutex);
  record.next_free = std::exchange(pool().first_free, &record);
}

const KernelRecord* intern(const Kernel& kernel, std::string origin) {
  const std::lock_guard lock(pool().mutex);
  auto& record = pool().interned[{reinterpret_cast<const void*>(kernel.boxed), kernel.context, origin}];
  if (!record) {
    const DirectKernel direct{.signature = kernel.unboxed != nullptr ? kernel.signature->code : 0,
                              .function = kernel.unboxed,
                              .self_checking = kernel.self_checking ? kernel.boxed : nullptr,
                              .plain = kernel.plain};
    const auto form = kernel.signature != nullptr ? KernelRecord::Form::Typed : KernelRecord::Form::Boxed;
    record = std::make_unique<KernelRecord>(KernelRecord{direct, form, kernel, std::move(origin)});
  }
  return record.get();
}

StatefulRecord* take_stateful_record() {
  const std::lock_guard lock(pool().mutex);
  if (pool().first_free != nullptr) return std::exchange(pool().first_free, pool().first_free->next_free);
  auto* record = new StatefulRecord;
  record->form = KernelRecord::Form::Stateful;
  return record;
}

union Immortal {
  Immortal() : record() {}
  ~Immortal() {}  // NOLINT(modernize-use-equals-default): calls may still come during exit
  KernelRecord record;
};

}  // namespace

constinit std::array<Slot, kMaxTypeIds> fallback_slots{};

const KernelRecord& no_kernel() noexcept {
  static const Immortal kNone;
  return kNone.record;
}

const KernelRecord& start_again() noexcept {
  static const Immortal kAgain;
  return kAgain.record;
}

OwnedRecord make_record(const Kernel& kernel, KernelState state, std::string origin, KernelKey key,
                        bool (*when)(Args)) {
  if (kernel.boxed == nullptr) {
    if (when != nullptr)
      fail(ErrorCode::Registration,
           "a fallthrough cannot have a condition. Give the opposite one to a kernel of a higher rank.");
    return OwnedRecord(&no_kernel());
  }
  if (!state && when == nullptr) return OwnedRecord(intern(kernel, std::move(origin)));
  StatefulRecord* record = take_stateful_record();
  record->kernel = kernel;
  if (state) record->kernel.context = state.release();
  record->when = when;
  record->composite = key.index() == kComposite.index();
  record->next = &start_again();
  record->origin = std::move(origin);
  return OwnedRecord(record);
}

void RetireRecord::operator()(const KernelRecord* record) const noexcept {
  if (!record->has_state()) return;
  ++stateful(*record).life;
  reclaim_if_idle(stateful(*record));
}

Visit::Visit(const KernelRecord& record) noexcept : record_(record) { ++own_counter(record); }

Visit::~Visit() {
  --own_counter(record_);
  reclaim_if_idle(stateful(record_));
}

}  // namespace keyway::detail
