#include "call/conditions.h"

#include <keyway/device_info.h>

#include "call/walk.h"
#include "device/runtime.h"
#include "registry/older_kernels.h"

namespace keyway::detail {
namespace {

// A visitor for walk(), which collects the dtypes that some arguments need and those that all of their devices have.
struct DTypeCollector {
  void operator()(DType dtype) const { needed.add(dtype); }
  [[gnu::always_inline]] void operator()(Device device) const {
    if (device.is_cpu() || device == std::exchange(last, device)) return;
    const DTypeSet known = device.index() >= 0 ? known_dtypes_of(device) : DTypeSet();
    available = DTypeSet::from_bits(available.bits() & (known != DTypeSet() ? known : device_dtypes(device)).bits());
  }
  [[gnu::always_inline]] void operator()(const Tensor& tensor) const {
    if (!tensor.defined()) return;
    (*this)(tensor.device());
    if (!tensor.device().is_cpu() || is_host_constant(tensor)) needed.add(tensor.dtype());
  }

  mutable Device last;
  mutable DTypeSet needed;
  mutable DTypeSet available = DTypeSet::all();
};

}  // namespace

bool holds_storage_dtype(Args values) {
  bool found = false;
  const Overloaded visitor{[&](const Tensor& tensor) { found |= tensor.defined() && is_storage_dtype(tensor.dtype()); },
                           [&](DType dtype) { found |= is_storage_dtype(dtype); }, [](Device /*device*/) {}};
  for (const IValue& value : values) walk(value, visitor);
  return found;
}

bool device_has_dtypes(Args args) {
  const DTypeCollector collector;
  for (const IValue& value : args) walk(value, collector);
  return collector.available.has_all(collector.needed);
}

[[gnu::flatten]] bool all_conditions_take(bool (*when)(Args), const KernelFunctions& kernel, Args args) {
  if (kernel.abi1 && holds_storage_dtype(args)) return true;
  if (kernel.needs_dtypes && !device_has_dtypes(args)) return false;
  if (kernel.when_in_c != nullptr) {
    if (is_older_kernel(kernel)) return older_kernel_takes(kernel, args);
    return kernel.when_in_c(reinterpret_cast<const KwValue*>(args.data()), args.size()) != 0;
  }
  return when(args);
}

}  // namespace keyway::detail
