// Operators, kernels, layers, derivatives and samples from Python. keyway/_library.py is their public face.
#pragma once

#include "interpreter.h"

namespace keyway::python {

void bind_registrations(nb::module_& module);

}  // namespace keyway::python
