#include "call/general_path.h"

#include "call/boxed_call.h"
#include "registry/errors.h"
#include "registry/registry.h"

namespace keyway::detail {
namespace {

// The first kernel in `slot`, or after it, that takes `args`. Empty if they all decline.
Visit choose(const Entry& entry, const Slot& slot, KernelKey key, Args args) {
  for (;;) {
    Visit visit(slot);
    if (visit.has_condition()) ask_conditions(visit, key.index(), args);
    if (!visit.is_empty() || &visit.kernel() != &start_again()) return visit;
    if (slot == &start_again()) registry().read([&](const Catalog& catalog) { check_defined(catalog, entry); });
  }
}

// Runs the kernel that `key` has for the call, with the device of `id` current. False if it has none.
bool try_kernel(const Entry& entry, Hop hop, KernelKey key, Step step, const BoxedCall& call) {
  const DeviceGuard guard(kernel_device(entry, step.id, call.boxed()));
  const Slot& slot = key.index() == kComposite.index() ? entry.composite : entry.kernels[key.index()];
  const Visit visit = choose(entry, slot, key, call.boxed());
  if (visit.is_empty()) return false;
  hop == Hop::Call ? run_counting_writes<Hop::Call>(entry, visit.kernel(), step.below, call)
                   : run_counting_writes<Hop::Redispatch>(entry, visit.kernel(), step.below, call);
  return true;
}

}  // namespace

Device kernel_device(const Entry& entry, TensorTypeId id, Args args) {
  const IdTable& ids = id_table();
  return ids.several_devices.has(id) ? indexed_device(entry, args, ids[id].device_type) : Device();
}

Step highest_step(TensorTypeSet candidates, TensorTypeSet ids) noexcept {
  const IdTable& table = id_table();
  const TensorTypeId id = table.highest(candidates);
  return {.id = id, .below = (ids & table.all) - table.higher[id.index()] - id};
}

void run_generally(const CallTable& table, Hop hop, TensorTypeSet offered, const IValue* args, IValue* results) {
  const Entry& entry = entry_of(table);
  const BoxedCall call(entry, args, results);
  if (offered == kUndefinedKeys) inspect_closely(entry, call.boxed());
  if (hop == Hop::Call) check_devices(entry, call.boxed());
  check_writable(entry, call.boxed());
  for (TensorTypeSet ids = (offered - kFlags - excluded_from(hop)) & id_table().all; !ids.empty();) {
    const Step step = highest_step(ids, ids);
    if (try_kernel(entry, hop, step.id, step, call)) return;
    if (step.id.is_backend())
      registry().read([&](const Catalog& catalog) { fail_no_kernel(catalog, entry, step.id, call.boxed()); });
    ids = step.below;
  }
  fail(ErrorCode::NoKernel, entry.name,
       " has no backend left to run on: each was excluded or has been redispatched past.");
}

bool composite_takes(const Entry& entry, Args args) {
  if (args.size() != entry.argument_count)
    fail(ErrorCode::InvalidArgument, entry.name, " takes ", entry.argument_count, " arguments, not ", args.size(), ".");
  inspect_closely(entry, args);
  return !choose(entry, entry.composite, kComposite, args).is_empty();
}

void run_composite(const Entry& entry, Hop hop, Args args, Results results) {
  const TensorTypeSet backends = or_default(inspect_closely(entry, args) & id_table().backends);
  if (hop == Hop::Call) check_devices(entry, args);
  check_writable(entry, args);
  with_fresh_results(results, [&](Results fresh) {
    if (!try_kernel(entry, hop, kComposite, {.id = backends.highest()}, BoxedCall(entry, args.data(), fresh.data())))
      fail(ErrorCode::NoKernel, entry.name, " has no composite kernel for these arguments.");
  });
}

}  // namespace keyway::detail
