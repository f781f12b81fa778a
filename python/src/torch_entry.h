// What stands between `torch.ops` and PyTorch's dispatcher, for an operator that keyway.torch has exposed.
#pragma once

#include "interpreter.h"

namespace keyway::python {

// Adds TorchEntry and TorchChooser.
void bind_torch_entries(nb::module_& module);

}  // namespace keyway::python
