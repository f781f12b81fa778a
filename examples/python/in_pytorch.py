"""An operator of Keyway's inside PyTorch's autograd and compiler."""

import keyway.torch
import torch

keyway.torch.expose("core::pow")

cube = torch.compile(lambda x: torch.ops.core.pow(x, 3), fullgraph=True, backend="aot_eager")
x = torch.tensor([1.0, 2.0], requires_grad=True)
cube(x).sum().backward()
print(x.grad)  # tensor([ 3., 12.])
