// What keyway.torch.backend does for each node of a model's graph, where Python would be too slow.
#pragma once

#include "interpreter.h"

namespace keyway::python {

void bind_model_calls(nb::module_& module);

}  // namespace keyway::python
