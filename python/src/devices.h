// Devices as a backend's author sees them: their memory, streams and events, and what falls back to the CPU.
#pragma once

#include "interpreter.h"

namespace keyway::python {

void bind_devices(nb::module_& module);

}  // namespace keyway::python
