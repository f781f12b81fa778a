// The conformance check, the helpers for tests, and Trace.
#pragma once

#include "interpreter.h"

namespace keyway::python {

void bind_checks(nb::module_& module);
void bind_trace(nb::module_& module);
void bind_compare(nb::module_& module);

}  // namespace keyway::python
