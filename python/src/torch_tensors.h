// What DLPack does not say of a PyTorch tensor. Nothing here imports PyTorch.
#pragma once

#include "imported.h"
#include "interpreter.h"

namespace keyway::python {

bool is_torch_tensor(nb::handle object);

// An error if the tensor needs a gradient, or has no plain memory. One that is conjugated or negated is copied.
Imported from_torch(nb::handle tensor);

// Tells PyTorch's autograd that the tensor is being written.
void note_torch_write(nb::handle tensor);

}  // namespace keyway::python
