"""Keyway's operators as PyTorch's, compiled and differentiated, and with a backward and a fake kernel of their own."""

from typing import Any

import keyway as kw
import keyway.torch
import torch

keyway.torch.expose("core::pow")

cube = torch.compile(lambda x: torch.ops.core.pow(x, 3), fullgraph=True, backend="aot_eager")
x = torch.tensor([1.0, 2.0], requires_grad=True)
cube(x).sum().backward()

assert x.grad.tolist() == [3, 12]
print(x.grad)

lib = kw.Library("mine")
lib.op("round(Tensor x) -> Tensor", backend="CPU")(lambda x: x.numpy().round())
rounded = keyway.torch.expose("mine::round")


def straight_through(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
    return grad


torch.library.register_autograd("mine::round", straight_through)
torch.library.register_fake("mine::round", lambda x: torch.empty_like(x), allow_override=True)

for run in (rounded, torch.compile(lambda x: rounded(x), fullgraph=True, backend="aot_eager")):
    x = torch.tensor([0.4, 1.7], requires_grad=True)
    y = run(x)
    assert (y.tolist(), torch.autograd.grad(y.sum(), x)[0].tolist()) == ([0, 2], [1, 1])
