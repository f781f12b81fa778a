#include "call/general_path.h"

#include <algorithm>
#include <memory>

#include "call/arguments.h"
#include "call/thread_state_internal.h"
#include "ids/id_table.h"
#include "registry/registry.h"

namespace keyway {
namespace detail {
namespace {

// Room on the stack for up to N IValues, of which only those in use cost anything.
template <size_t N>
class Scratch {
 public:
  explicit Scratch(size_t count) : count_(count) { std::uninitialized_default_construct_n(room_.values, count); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::destroy_n(room_.values, count_); }

  std::span<IValue> values() { return {room_.values, count_}; }

 private:
  size_t count_;
  union Room {
    Room() {}   // NOLINT(modernize-use-equals-default): that would be deleted
    ~Room() {}  // NOLINT(modernize-use-equals-default)
    IValue values[N];
  } room_;
};

template <class Body>
[[gnu::noinline]] void with_large_scratch(size_t count, const Body& body) {
  body(Scratch<kMaxArguments>(count).values());
}

template <class Body>
void with_scratch(size_t count, const Body& body) {
  constexpr size_t kUsual = 8;
  if (count > kUsual) [[unlikely]]
    return with_large_scratch(count, body);
  body(Scratch<kUsual>(count).values());
}

// Runs `body` on empty results, and hands them over only if it returns.
template <class Body>
void with_fresh_results(Results results, const Body& body) {
  with_scratch(results.size(), [&](Results fresh) {
    body(fresh);
    std::ranges::move(fresh, results.begin());
  });
}

[[gnu::always_inline]] inline void run_kernel(const Entry& entry, const KernelRecord& record, TensorTypeSet below,
                                              Args args, Results results) {
  // A typed kernel's results are right by construction, and are stored only once it has returned.
  if (record.kernel.signature == nullptr) return run_boxed_kernel(entry, record, below, args.data(), results.data());
  record.kernel.boxed(record.kernel.context, entry.handle, below, args.data(), results.data());
}

enum class Outcome : uint8_t { Ran, Nothing, StartAgain };

// `fallback` is where the last composite's declined calls go, if anywhere.
Outcome run_chain(const Entry& entry, const Slot& slot, const Slot* fallback, TensorTypeSet below, Args args,
                  Results results) {
  const KernelRecord* record = load(slot);
  for (; record->has_state(); record = load(slot)) {
    const Visit visit(*record);
    if (!visit.confirmed(slot)) continue;
    const auto& guarded = static_cast<const GuardedRecord&>(*record);
    if (guarded.when == nullptr || guarded.when(args))
      return run_kernel(entry, *record, below, args, results), Outcome::Ran;
    const Outcome outcome =
        run_chain(entry, guarded.next, guarded.composite ? nullptr : fallback, below, args, results);
    if (outcome != Outcome::Nothing || !guarded.composite || fallback == nullptr) return outcome;
    return run_chain(entry, *fallback, nullptr, below, args, results);
  }
  if (record->form == KernelRecord::Form::Empty)
    return record == &start_again() ? Outcome::StartAgain : Outcome::Nothing;
  return run_kernel(entry, *record, below, args, results), Outcome::Ran;
}

// Returns false, having done nothing, if the slot is empty or its kernels all decline.
bool run_slot(const Entry& entry, const Slot& slot, const Slot* fallback, TensorTypeSet below, Args args,
              Results results) {
  Outcome outcome = Outcome::StartAgain;
  while (outcome == Outcome::StartAgain) {
    if (load(slot) == &start_again()) registry().check_defined(entry);
    outcome = run_chain(entry, slot, fallback, below, args, results);
  }
  return outcome == Outcome::Ran;
}

[[gnu::noinline]] void run_highest(const Entry& entry, TensorTypeSet set, Args args, Results results) {
  const IdTable& ids = id_table();
  for (set = set & ids.all; !set.empty();) {
    const TensorTypeId id = ids.highest(set);
    set = set - id;
    const DeviceGuard guard(ids.several_devices.has(id) ? indexed_device(args, ids[id].device_type) : Device());
    if (run_slot(entry, entry.kernels[id.index()], &fallback_slots[id.index()], set, args, results)) return;
    if (ids.backends.has(id)) registry().fail_no_kernel(entry, id, args);
  }
  fail(ErrorCode::NoKernel, entry.name,
       " has no backend left to run on: each was excluded or has been redispatched past.");
}

// `results` may overlap `args`, so they are stored only after the arguments' last use.
[[gnu::noinline]] void run_writing(const Entry& entry, TensorTypeSet set, Args args, Results results) {
  with_fresh_results(results, [&](Results fresh) {
    run_highest(entry, set, args, fresh);
    bump_versions(entry, args);
  });
}

void run_call(const Entry& entry, TensorTypeSet keys, Args args, Results results) {
  const IdTable& ids = id_table();
  const uint64_t backends = (keys & ids.backends).bits();
  if (backends == 0) keys |= kCPU;
  if ((backends & ((backends - 1) | ids.several_devices.bits())) != 0 && !entry.mixed_devices)
    check_devices(entry, args);
  const TensorTypeSet set = (keys | current_thread_state.included) - current_thread_state.excluded;
  if (entry.writes) return run_writing(entry, set, args, results);
  run_highest(entry, set, args, results);
}

template <class Body>
[[gnu::noinline]] void with_defaults(const Entry& entry, Args args, Results results, const Body& body) {
  check_counts(entry, args.size(), results.size());
  with_scratch(entry.argument_count, [&](std::span<IValue> all) {
    for (size_t i = 0; i < all.size(); ++i) {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): check_counts has seen the default
      all[i] = Boxes::borrow(i < args.size() ? args[i] : *entry.schema.arguments[i].default_value);
    }
    body(Args(all), results.first(entry.result_count));
  });
}

// Calls `body` with exactly the schema's number of arguments and results.
template <class Body>
void completed(const Entry& entry, Args args, Results results, const Body& body) {
  if (args.size() != entry.argument_count || results.size() != entry.result_count) [[unlikely]] {
    return with_defaults(entry, args, results, Body(body));
  }
  body(args, results);
}

}  // namespace

void run_boxed_kernel(const Entry& entry, const KernelRecord& record, TensorTypeSet below, const IValue* args,
                      IValue* results) {
  with_fresh_results({results, entry.result_count}, [&](Results fresh) {
    record.kernel.boxed(record.kernel.context, entry.handle, below, args, fresh.data());
    check_results(entry, record, fresh);
  });
}

void call_generally(const Entry& entry, Args args, Results results) {
  completed(entry, args, results, [&entry](Args all, Results to) { run_call(entry, inspect(entry, all), all, to); });
}

void redispatch_generally(const Entry& entry, TensorTypeSet ids, Args args, Results results) {
  completed(entry, args, results, [&entry, ids](Args all, Results to) {
    inspect(entry, all);
    run_highest(entry, ids, all, to);
  });
}

void dispatch_generally(const Entry& entry, TensorTypeSet keys, const IValue* values, IValue* results) {
  const Args args(values, entry.argument_count);
  if (keys == Traits<Tensor>::keys(Tensor())) keys = inspect_closely(entry, args);
  run_call(entry, keys, args, {results, entry.result_count});
}

}  // namespace detail

using detail::completed;
using detail::Entry;
using detail::entry_of;
using detail::run_slot;

void OperatorHandle::call_generally(Args args, Results results) const {
  detail::call_generally(entry_of(*table_), args, results);
}

void OperatorHandle::call_composite(Args args, Results results) const {
  const Entry& entry = entry_of(*table_);
  completed(entry, args, results, [&entry](Args all, Results to) {
    inspect(entry, all);
    if (!run_slot(entry, entry.composite, nullptr, {}, all, to))
      fail(ErrorCode::NoKernel, entry.name, " has no composite kernel for these arguments.");
  });
}

void OperatorHandle::call_boxed(Stack& stack) const {
  const Entry& entry = entry_of(*table_);
  if (stack.size() < entry.argument_count) {
    const Argument& missing = entry.schema.arguments[stack.size()];
    fail(ErrorCode::InvalidArgument, entry.name, ": argument '", missing.name, "' must be ", missing.type,
         ", but is missing (the stack has ", stack.size(), " of ", entry.argument_count, ").");
  }
  // The arguments are moved aside, because a kernel that is an interpreter may use the same stack.
  const size_t base = stack.size() - entry.argument_count;
  detail::with_scratch(entry.argument_count, [&](std::span<IValue> args) {
    std::ranges::move(std::span(stack).subspan(base), args.begin());
    detail::with_scratch(entry.result_count, [&](Results results) {
      try {
        call_boxed(Args(args), results);
        stack.resize(base + results.size());
      } catch (...) {
        stack.resize(base + args.size());
        std::ranges::move(args, std::span(stack).subspan(base).begin());
        throw;
      }
      std::ranges::move(results, std::span(stack).subspan(base).begin());
    });
  });
}

}  // namespace keyway
