// A backend whose one operator fails only after it has returned.
#include <keyway/keyway.h>

#include "support/lazy_driver.h"

KEYWAY_PLUGIN(faulting, lib) {
  static auto* const kDriver = new LazyDriver;
  const keyway::TensorTypeId id = lib.backend("faulting", kDriver->runtime());
  lib.def("faulting::fault(Tensor x) -> ()");
  lib.impl("faulting::fault", id, [](const keyway::Tensor& x) {
    LazyDriver::launch(x.device(), [] { keyway::fail(keyway::ErrorCode::Backend, "a fault"); });
  });
}
