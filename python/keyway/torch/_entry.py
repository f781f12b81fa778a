"""Puts the extension's own functions between `torch.ops` and PyTorch's dispatcher: see python/src/torch_entry.cpp."""

import numbers
from collections.abc import Container
from typing import Any

import torch

from .. import _core
from .._errors import ArgumentTypeError

# The extension uses these on each call.
Tensor = torch.Tensor
Parameter = torch.nn.Parameter
inert_types = frozenset({complex, torch.dtype, torch.device, torch.memory_format})
is_grad_enabled = torch.is_grad_enabled
has_function_mode = torch._C._is_torch_function_mode_enabled
is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
below_autograd = torch._C._AutoDispatchBelowAutograd
note_write = torch._C._increment_version
forward_globals = vars(torch.autograd.forward_ad)

MEMORY_FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d]
"""In the order of Keyway's numbers for them."""

_EXAMPLES = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True, torch.memory_format: "contiguous_format"}


def example_of(value: object) -> object:
    """For choosing an overload: a value of the same type that Keyway takes. It ties compiled code to nothing."""
    if type(value) in _EXAMPLES:
        return _EXAMPLES[type(value)]
    if isinstance(value, torch.dtype | torch.device | numbers.Number):
        return value
    raise ArgumentTypeError(f"Keyway has no type for a {type(value).__name__}.")


def install_entries(packet: Any, exposed: Container[str]) -> None:
    """Gives an entry to each of an operator's overloads that is exposed, and to the operator, where they have none."""
    entries = []
    for overload in (getattr(packet, name) for name in packet.overloads()):
        if overload.name() not in exposed:
            continue
        if not isinstance(overload._op, _core.TorchEntry):
            arguments = enumerate(overload._schema.arguments)
            overload._op = _core.TorchEntry(overload._op, [(i, each.name) for i, each in arguments if each.is_write])
        entries.append((overload.name(), overload._op))
    if not isinstance(packet._op, _core.TorchEntry | _core.TorchChooser):
        name = packet._qualified_op_name
        packet._op = entries[0][1] if len(packet.overloads()) == 1 else _core.TorchChooser(packet._op, name, entries)
        torch.jit._builtins._register_builtin(packet._op, name)  # which is how TorchScript knows an operator
