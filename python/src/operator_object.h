// keyway.Operator. It is a plain C type with vectorcall, which is over twice as fast as a function of nanobind's.
#pragma once

#include <keyway/operator.h>

#include "interpreter.h"

namespace keyway::python {

// What a layer is given: one overload, which takes all of its arguments by position.
nb::handle operator_object(const OperatorHandle& op);

void bind_operator(nb::module_& module);

}  // namespace keyway::python
