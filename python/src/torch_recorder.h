// Records a call of an exposed operator for PyTorch's backward pass. keyway/torch/_autograd.py has the other half.
#pragma once

#include <keyway/detail/bridged_op.h>

#include "interpreter.h"

namespace keyway::python {

class TorchRecorder {
 public:
  // `overload` is the operator's keyway.torch Overload, and `apply` that of the autograd function.
  TorchRecorder(const detail::BridgedOp& op, nb::object overload, nb::object apply);

  // Takes a call that has been made below autograd. Returns what it returned, linked to the arguments that need a
  // gradient.
  nb::object record(nb::handle args, nb::handle kwargs, nb::object returned) const;

 private:
  detail::BridgedOp op_;
  nb::object overload_;
  nb::object apply_;
  std::vector<bool> holds_tensors_;  // for each argument and then each result
};

// Adds TorchRecorder, and the `forward` of the autograd function.
void bind_torch_recorder(nb::module_& module);

}  // namespace keyway::python
