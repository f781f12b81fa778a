// Operators, kernels, layers, derivatives and samples from Python. keyway/_library.py is their public face.
#pragma once

#include <keyway/library.h>

#include "interpreter.h"

namespace keyway::python {

// The Library of a `_core.Registration`.
Library& library_of(nb::handle registration);

void bind_registrations(nb::module_& module);

}  // namespace keyway::python
