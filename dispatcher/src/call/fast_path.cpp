// Short ways for the usual boxed calls: one backend, at most one layer, a stateless kernel, and no device to make
// current or version to increase. Anything else goes on to the general path.
#include <array>
#include <bit>

#include "call/arguments.h"
#include "call/general_path.h"
#include "call/thread_state_internal.h"

namespace keyway {
namespace detail {
namespace {

using Form = KernelRecord::Form;

struct Shortcut {
  const KernelRecord* record;  // null where there is none
  TensorTypeSet below;
};

[[gnu::always_inline]] inline Shortcut find_shortcut(const Entry& entry, TensorTypeSet set) {
  const uint64_t layer = set.bits() & entry.layers.load(std::memory_order_relaxed);
  const uint64_t backend = set.bits() ^ layer;
  const uint64_t indirect = entry.indirect.load(std::memory_order_relaxed);
  if (backend == 0 || ((backend & ((backend - 1) | indirect)) | (layer & (layer - 1))) != 0) [[unlikely]]
    return {};
  const uint64_t top = layer != 0 ? layer : backend;
  const KernelRecord* record = load(entry.kernels[static_cast<unsigned>(std::countr_zero(top))]);
  if (record == nullptr) __builtin_unreachable();
  return {record, TensorTypeSet::from_bits(set.bits() ^ top)};
}

// An excluded id may still need the check of devices, so it has no shortcut.
[[gnu::always_inline]] inline Shortcut find_call_shortcut(const Entry& entry, TensorTypeSet keys) {
  const TensorTypeSet set = keys | current_thread_state.included;
  if (!(set & current_thread_state.excluded).empty()) [[unlikely]]
    return {};
  return find_shortcut(entry, set);
}

// Returns false, having done nothing, if it cannot.
[[gnu::always_inline]] inline bool take(const Entry& entry, Shortcut shortcut, const IValue* args, IValue* results) {
  const KernelRecord* record = shortcut.record;
  if (record == nullptr) [[unlikely]]
    return false;
  if (record->form == Form::Typed) [[likely]]
    return record->kernel.boxed(record->kernel.context, entry.handle, shortcut.below, args, results), true;
  return record->form == Form::Boxed && (run_boxed_kernel(entry, *record, shortcut.below, args, results), true);
}

[[gnu::noinline]] void call_with_any(const DispatchTable& table, const IValue* args, IValue* results) {
  const Entry& entry = entry_of(table);
  TensorTypeSet keys;
  if (inspect_quickly(entry, {args, entry.argument_count}, keys) &&
      take(entry, find_call_shortcut(entry, keys.empty() ? kCPU : keys), args, results)) [[likely]]
    return;
  call_generally(entry, {args, entry.argument_count}, {results, entry.result_count});
}

// Bit N of Tensors says that argument N is a tensor, and the rest can hold no ids. This only finds the kernel, which
// checks the arguments itself.
template <uint32_t Tensors>
void call_with(const DispatchTable& table, const IValue* args, IValue* results) {
  uint64_t keys = Tensors == 0 ? TensorTypeSet(kCPU).bits() : 0;
  for (uint32_t i = 0; (Tensors >> i) != 0; ++i) {
    if (((Tensors >> i) & 1U) == 0) continue;
    if (!args[i].is_tensor() || !Boxes::tensor(args[i]).defined()) [[unlikely]]
      return call_with_any(table, args, results);
    keys |= Boxes::tensor(args[i]).type_set().bits();
  }
  const DirectKernel* kernel = table.direct(keys | thread_ids);
  if (kernel == nullptr || kernel->self_checking == nullptr) [[unlikely]]
    return call_with_any(table, args, results);
  kernel->self_checking(nullptr, entry_of(table).handle, {}, args, results);
}

}  // namespace

decltype(DispatchTable::call) shortcut_for(std::span<const uint32_t> quick_kinds) {
  using Kind = IValue::Kind;
  constexpr size_t kPlaces = 4;
  constexpr uint32_t kNumbers =
      kind_bit(Kind::Bool) | kind_bit(Kind::Int) | kind_bit(Kind::Float) | kind_bit(Kind::Complex);
  static constexpr auto kCalls = []<uint32_t... Tensors>(std::integer_sequence<uint32_t, Tensors...>) {
    return std::array{call_with<Tensors>...};
  }(std::make_integer_sequence<uint32_t, 1U << kPlaces>{});
  uint32_t tensors = 0;
  for (size_t i = 0; i < quick_kinds.size(); ++i) {
    if (quick_kinds[i] == kind_bit(Kind::Tensor) && i < kPlaces) {
      tensors |= 1U << i;
    } else if (quick_kinds[i] == 0 || (quick_kinds[i] & ~kNumbers) != 0) {
      return call_with_any;
    }
  }
  return kCalls[tensors];
}

void dispatch(const DispatchTable& table, TensorTypeSet keys, const IValue* args, IValue* results) {
  const Entry& entry = entry_of(table);
  const auto [record, below] = find_call_shortcut(entry, keys);
  if (record == nullptr || (record->form != Form::Boxed && record->form != Form::Typed)) [[unlikely]] {
    return dispatch_generally(entry, keys, args, results);
  }
  record->kernel.boxed(record->kernel.context, entry.handle, below, args, results);
  check_results(entry, *record, {results, entry.result_count});
}

}  // namespace detail

void OperatorHandle::redispatch_generally(TensorTypeSet ids, Args args, Results results) const {
  const detail::Entry& entry = detail::entry_of(*table_);
  TensorTypeSet unused;
  if (is_whole(args, results) && detail::inspect_quickly(entry, args, unused) &&
      detail::take(entry, detail::find_shortcut(entry, ids), args.data(), results.data())) [[likely]]
    return;
  detail::redispatch_generally(entry, ids, args, results);
}

}  // namespace keyway
