#include "call/boxed_call.h"

#include <array>

namespace keyway::detail {
namespace {

[[gnu::always_inline]] inline void call_checked(const Entry& entry, TensorTypeSet keys, const IValue* args,
                                                IValue* results) {
  run_fast<Hop::Call, Form::Lean>(entry, with_included(or_default(keys)), BoxedCall(entry, args, results));
}

// The checks of a few arguments are quicker with no loop, so these are compiled for each count up to this one, which
// stands for any.
constexpr size_t kAnyCount = 5;

template <size_t Count>
void call(const DispatchTable& table, const IValue* args, IValue* results) {
  const Entry& entry = entry_of(table);
  call_checked(entry, inspect(entry, args, Count == kAnyCount ? entry.argument_count : Count), args, results);
}

template <size_t Count>
void redispatch(const DispatchTable& table, TensorTypeSet ids, const IValue* args, IValue* results) {
  const Entry& entry = entry_of(table);
  const TensorTypeSet keys = inspect(entry, args, Count == kAnyCount ? entry.argument_count : Count);
  run_fast<Hop::Redispatch, Form::Lean>(entry, with_flags_of(keys, ids), BoxedCall(entry, args, results));
}

// The results may be stored over the arguments, whose versions are increased after the kernel has run.
void call_with_results_apart(const DispatchTable& table, const IValue* args, IValue* results) {
  with_fresh_results({results, table.result_count}, [&](Results fresh) { call<kAnyCount>(table, args, fresh.data()); });
}

}  // namespace

void choose_boxed_functions(Entry& entry) {
  [&]<size_t... Counts>(std::index_sequence<Counts...>) {
    const size_t count = std::min<size_t>(entry.argument_count, kAnyCount);
    entry.call = std::array{call<Counts>...}[count];
    entry.redispatch = std::array{redispatch<Counts>...}[count];
  }(std::make_index_sequence<kAnyCount + 1>());
  if (entry.writes && entry.result_count != 0) entry.call = call_with_results_apart;
}

void run_untyped(const Entry& entry, const CallableKernel& kernel, TensorTypeSet below, const IValue* args,
                 IValue* results) {
  with_fresh_results({results, entry.result_count}, [&](Results fresh) {
    kernel.functions.boxed(kernel.functions.context, entry.own_handle, below, args, fresh.data());
    check_results(entry, kernel, fresh.data());
  });
}

void dispatch(const DispatchTable& table, TensorTypeSet keys, const IValue* args, IValue* results) {
  const Entry& entry = entry_of(table);
  // An ABI 1 caller gets the ids of an `Any` without their flags, so a write is always looked into.
  call_checked(entry, entry.writes ? keys | kReadOnlyFlag : keys, args, results);
}

}  // namespace keyway::detail
