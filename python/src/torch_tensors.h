// What DLPack does not say of a PyTorch tensor. Nothing here imports PyTorch.
#pragma once

#include "imported.h"
#include "interpreter.h"

namespace keyway::python {

bool is_torch_tensor(nb::handle object);
// Quicker, but true only of torch.Tensor itself, and only once one has been seen.
extern PyTypeObject* torch_tensor_type;
inline bool is_known_torch_tensor(nb::handle object) { return Py_TYPE(object.ptr()) == torch_tensor_type; }

// An error if the tensor needs a gradient, or has no plain memory. One that is conjugated or negated is copied.
Imported from_torch(nb::handle tensor);

// Tells PyTorch's autograd that the tensor is being written.
void note_torch_write(nb::handle tensor);

}  // namespace keyway::python
