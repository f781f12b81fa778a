// Running a kernel that the caller has chosen, and not the one that dispatch would.
#include <keyway/explain.h>

#include <algorithm>

#include "call/boxed_call.h"
#include "call/general_path.h"
#include "registry/errors.h"
#include "registry/registry.h"

namespace keyway::detail {
namespace {

// The kernel stays whole for as long as the Visit does.
struct Held {
  Explanation::Kernel about;
  Visit visit;
};

std::vector<Held> hold_kernels(const Entry& entry, TensorTypeId backend) {
  std::vector<Held> held;  // outside the lock, since the end of a Visit may destroy a kernel's state
  registry().read([&](const Catalog& catalog) {
    const Operator& op = check_defined(catalog, entry);
    held.reserve(op.kernels.size());
    for (Candidate each = catalog.candidate(op, backend);
         each.kind == Coverage::Kernel || each.kind == Coverage::Composite;
         each = catalog.candidate(op, backend, each.registration)) {
      const Registration& found = *each.registration;
      const Slot slot{found.record.get()};  // it cannot be removed while the lock is held
      held.push_back({{concat(backend), each.kind, found.rank, found.origin, ""}, Visit(slot)});
    }
  });
  return held;
}

}  // namespace

std::vector<Explanation::Kernel> all_kernels(const OperatorHandle& op, TensorTypeId backend) {
  std::vector<Explanation::Kernel> all;
  std::ranges::transform(hold_kernels(entry_of(op.table()), backend), std::back_inserter(all), &Held::about);
  return all;
}

std::vector<Explanation::Kernel> kernels_taking(const OperatorHandle& op, TensorTypeId backend, Args args) {
  const Entry& entry = entry_of(op.table());
  const DeviceGuard guard(kernel_device(entry, backend, args));
  std::vector<Explanation::Kernel> taking;
  for (const auto& [about, visit] : hold_kernels(entry, backend)) {
    if (!visit.has_condition() || condition_takes(visit.kernel().when, visit.kernel().functions, args))
      taking.push_back(about);
  }
  return taking;
}

void run_kernel(const OperatorHandle& op, TensorTypeId backend, const Explanation::Kernel& kernel, Args args,
                Results results) {
  const Entry& entry = entry_of(op.table());
  const DeviceGuard guard(kernel_device(entry, backend, args));
  for (const auto& [about, visit] : hold_kernels(entry, backend)) {
    if (about.kind == kernel.kind && about.rank == kernel.rank)
      return run_counting_writes<Hop::Redispatch>(entry, visit.kernel(), {},
                                                  BoxedCall(entry, args.data(), results.data()));
  }
  fail(ErrorCode::Unloaded, "The kernel of ", op.name(), " from ", kernel.origin, " has been removed.");
}

}  // namespace keyway::detail
