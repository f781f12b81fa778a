#include "registry/tables.h"

#include <algorithm>

#include "registry/older_kernels.h"

namespace keyway::detail {
namespace {

void point(Slot& slot, Candidate candidate) {
  const KernelRecord* record = candidate.registration != nullptr ? candidate.registration->record.get() : &no_kernel();
  if (slot.load(std::memory_order_relaxed) != record) slot.store(record);
}

// Tells each conditional kernel among `kernels` which one follows it. The lowest come first, so that a kernel knows its
// next before anything points at it.
void chain(const Catalog& catalog, const Operator& op, const Kernels& kernels) {
  for (const bool composites : {true, false}) {
    for (const Registration* kernel : kernels) {
      if (kernel->record->when != nullptr && kernel->record->composite == composites)
        point(kernel->record->next, catalog.candidate(op, kernel->key, kernel));
    }
  }
}

void refresh_entry(const Catalog& catalog, Entry& entry, const Operator& op) {
  const IdTable& ids = id_table();
  // Ids yet to be declared count too, since a caller may read this before they are and a kernel after.
  entry.several_devices = ids.several_devices.bits() | ~ids.all.bits();
  entry.indirect = entry.writes ? ~uint64_t{0} : entry.several_devices.load();
  entry.layers = (ids.all - ids.backends).bits();
  TensorTypeSet skipped;
  for (const TensorTypeId id : ids.all) {
    const Candidate first = catalog.candidate(op, id);
    Slot& slot = entry.kernels[id.index()];
    point(slot, first);
    entry.coverage[id.index()].store(first.kind, std::memory_order_relaxed);
    if (slot == &no_kernel() && !ids.backends.has(id)) skipped |= id;
  }
  point(entry.composite, catalog.candidate(op, kComposite));
  // The flag of rare dtypes stays relevant, so that a call with it has two ids and leaves run_inline.
  entry.relevant = ~(skipped - kRareDTypeFlag).bits();
}

// Empties the table of an entry that is no longer defined. Its layers stop a call as its backends do, so that no call
// made while it comes or goes can skip a layer and still reach a kernel.
void close_entry(Entry& entry) {
  for (Slot& slot : entry.kernels) slot.store(&start_again());
  for (std::atomic<Coverage>& each : entry.coverage) each.store(Coverage::Nothing, std::memory_order_relaxed);
  entry.composite = &start_again();
  entry.relevant = ~uint64_t{0};
}

void refresh_operator(const Catalog& catalog, const Operator& op) {
  for (const Registration* kernel : op.kernels) {
    if (op.definition != nullptr && is_older_kernel(kernel->record->functions))
      follow_schema(kernel->record->functions, op.definition->entry->schema);
  }
  chain(catalog, op, op.kernels);
  if (op.definition != nullptr) refresh_entry(catalog, *op.definition->entry, op);
}

void refresh_fallbacks(const Catalog& catalog) {
  const Operator with_no_kernels;
  for (size_t index = 0; index < kMaxTypeIds; ++index) {
    chain(catalog, with_no_kernels, catalog.fallbacks[index]);
    point(fallback_slots[index], catalog.candidate(with_no_kernels, TensorTypeId(index)));
  }
}

}  // namespace

void refresh_tables(const Catalog& catalog, const Batch& batch, bool new_ids) noexcept {
  for (const Definition& definition : batch.definitions) {
    if (catalog.find_defined(*definition.entry) == nullptr) close_entry(*definition.entry);
  }
  if (new_ids || std::ranges::any_of(batch.kernels, &std::string::empty, &Registration::op)) {
    refresh_fallbacks(catalog);
    for (const auto& [name, op] : catalog.operators) refresh_operator(catalog, op);
    return;
  }
  const auto refresh_named = [&](const std::string& name) {
    if (const auto found = catalog.operators.find(name); found != catalog.operators.end())
      refresh_operator(catalog, found->second);
  };
  for (const Definition& definition : batch.definitions) refresh_named(definition.name);
  for (const Registration& kernel : batch.kernels) refresh_named(kernel.op);
}

}  // namespace keyway::detail
