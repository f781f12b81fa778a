// A backend that has only one dtype.
#include <keyway/keyway.h>

#include "support/lazy_driver.h"

KEYWAY_PLUGIN(narrow, lib) {
  static auto* const kDriver = new LazyDriver;
  keyway::DeviceRuntime runtime = kDriver->runtime();
  runtime.dtypes = [](void* /*context*/, int /*device*/) { return keyway::DTypeSet{keyway::DType::Float32}; };
  lib.backend("narrow", runtime);
}
