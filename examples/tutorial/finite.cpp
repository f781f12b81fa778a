// The layer Finite, of docs/tutorials/layer.md. It names the first operator whose result holds a NaN.
#include <keyway/keyway.h>
#include <keyway/ops.h>

namespace kw = keyway;

namespace {

void check_results(const kw::OperatorHandle& op, kw::TensorTypeSet below, kw::Args args, kw::Results results) {
  op.redispatch_boxed(below, args, results);

  const kw::ExcludeGuard not_again(kw::find_type_id("Finite"));
  for (const kw::IValue& result : results) {
    kw::for_each_tensor(result, [&](const kw::Tensor& tensor) {
      const bool has_numbers = !tensor.device().is_meta() && kw::is_convertible(tensor.dtype());
      if (has_numbers && !kw::equal(tensor, tensor))  // only a NaN differs from itself
        kw::fail(kw::ErrorCode::BadKernel, op.name(), " made a NaN from ", kw::tuple(args), ".");
    });
  }
}

}  // namespace

KEYWAY_PLUGIN(finite, lib) {
  const kw::TensorTypeId finite = lib.layer("Finite", {.below = "Autograd"});
  lib.fallback(finite, check_results);
  lib.fallthrough("core::empty", finite);
  lib.fallthrough("core::empty_like", finite);
}
