#include "call/conditions.h"

#include <keyway/device_info.h>

#include "device/runtime.h"

namespace keyway::detail {
namespace {

struct Needs {
  void add(const Tensor& tensor) {
    if (!tensor.defined()) return;
    add(tensor.device());
    if (!tensor.device().is_cpu() || is_host_constant(tensor)) dtypes.add(tensor.dtype());
  }
  void add(Device device) {
    if (device.is_cpu() || device == last) return;
    last = device;
    available = DTypeSet::from_bits(available.bits() & device_dtypes(device).bits());
  }
  void add(Args values) {
    using Kind = IValue::Kind;
    for (const IValue& value : values) {
      switch (value.kind()) {
        case Kind::Tensor: add(Boxes::tensor(value)); break;
        case Kind::Complex: dtypes.add(DType::Complex64); break;
        case Kind::DType: dtypes.add(value.to<DType>()); break;
        case Kind::Device: add(value.to<Device>()); break;
        case Kind::TensorOptions: {
          const auto options = value.to<TensorOptions>();
          add(options.device());
          if (options.has_dtype()) dtypes.add(options.dtype());
          break;
        }
        case Kind::List:
        case Kind::Tuple:
        case Kind::Dict:
          if (Boxes::item_kind(value) == Kind::None) add(Boxes::items<IValue>(value));
          if (Boxes::item_kind(value) != Kind::Tensor) break;
          for (const Tensor& tensor : Boxes::items<Tensor>(value)) add(tensor);
          break;
        default: break;
      }
    }
  }

  DTypeSet available = DTypeSet::all();  // on every device so far
  Device last;
  DTypeSet dtypes;
};

// The usual call has only real numbers, strings, and tensors on one device whose dtypes are known.
[[gnu::always_inline]] inline bool has_dtypes_at_a_glance(Args args) {
  Device device;
  DTypeSet needed;
  for (const IValue& value : args) {
    if (value.is_tensor()) {
      const Tensor& tensor = Boxes::tensor(value);
      if (!tensor.defined() || (needed != DTypeSet() && tensor.device() != device)) return false;
      device = tensor.device();
      needed.add(tensor.dtype());
    } else if (value.kind() > IValue::Kind::Float && value.kind() != IValue::Kind::String) {
      return false;
    }
  }
  return known_dtypes_of(device).has_all(needed);
}

}  // namespace

bool device_has_dtypes(Args args) {
  Needs needs;
  needs.add(args);
  return needs.available.has_all(needs.dtypes);
}

bool all_conditions_take(bool (*when)(Args), const KernelFunctions& kernel, Args args) {
  if (kernel.abi1 && holds_storage_dtype(args)) return true;
  if (kernel.needs_dtypes && !has_dtypes_at_a_glance(args) && !device_has_dtypes(args)) return false;
  if (kernel.when_in_c != nullptr)
    return kernel.when_in_c(reinterpret_cast<const KwValue*>(args.data()), args.size()) != 0;
  return when(args);
}

}  // namespace keyway::detail
