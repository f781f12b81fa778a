"""Puts the extension's own functions between `torch.ops` and PyTorch's dispatcher: see python/src/torch_entry.cpp."""

import ctypes
import numbers
from collections.abc import Container, Iterator
from typing import Any

import torch

from .. import _core
from .._bridge import base_type, map_items


def _address_in_c10(symbol: str) -> int:
    """Of a C++ function, or 0 if this PyTorch has none of that name and signature."""
    return ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), symbol, 0), ctypes.c_void_p).value or 0


# The extension uses these on each call.
Tensor = torch.Tensor
Parameter = torch.nn.Parameter
plain_types = frozenset({complex, torch.dtype, torch.device, torch.memory_format})
is_grad_enabled = torch.is_grad_enabled
has_function_mode = torch._C._is_torch_function_mode_enabled
has_transforms = torch._C._are_functorch_transforms_active
is_tracing = torch._C._is_tracing
is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
note_writes = torch._C._increment_version
forward_globals = vars(torch.autograd.forward_ad)
python_kernels = torch.library._impls
# PyTorch's Python functions for these would add a quarter to a call. Without them, no call passes by autograd.
autograd_key = int(torch._C.DispatchKey.AutogradFunctionality)
is_excluded = _address_in_c10("_ZN3c104impl28tls_is_dispatch_key_excludedENS_11DispatchKeyE")
set_excluded = _address_in_c10("_ZN3c104impl29tls_set_dispatch_key_excludedENS_11DispatchKeyEb")

MEMORY_FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d]
"""In the order of Keyway's numbers for them."""

_EXAMPLES = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True, torch.memory_format: "contiguous_format"}


def example_of(value: object) -> object:
    """For choosing an overload: a value of the same type that Keyway takes. It ties compiled code to nothing.

    Where there is none, it gives something that Keyway refuses.
    """
    if type(value) in _EXAMPLES:
        return _EXAMPLES[type(value)]
    return value if isinstance(value, torch.dtype | torch.device | numbers.Number) else NotImplemented


def _as_number(value: Any) -> Any:
    """For a tensor or an array with one element, a number of the same kind. It ties compiled code to no value."""
    if isinstance(value, Tensor):
        return torch._prims_common.dtype_to_type(value.dtype)(1) if value.numel() == 1 else value
    return value.item() if hasattr(type(value), "__array_interface__") and value.size == 1 else value


def with_numbers(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """For choosing an overload: a call's arguments as each overload would read them, which is as numbers wherever it
    takes no tensor."""
    for schema in _core.find_schemas(name):
        places = enumerate(schema.arguments)
        for_tensors = {place for i, each in places if base_type(each) == "Tensor" for place in (i, each.name)}
        given: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
        read = [value if place in for_tensors else map_items(_as_number, value) for place, value in given]
        yield read[: len(args)], dict(zip(kwargs, read[len(args) :], strict=True))


def install_entries(packet: Any, exposed: Container[str]) -> None:
    """Gives an entry to each of an operator's overloads that is exposed, and to the operator, where they have none."""
    entries = []
    for overload in (getattr(packet, name) for name in packet.overloads()):
        if overload.name() not in exposed:
            continue
        if not isinstance(overload._op, _core.TorchEntry):
            written = [(i, each.name) for i, each in enumerate(overload._schema.arguments) if each.is_write]
            overload._op = _core.TorchEntry(overload._op, written, f"{overload.name().replace('::', '/')}/Autograd")
        entries.append((overload.name(), overload._op))
    if not isinstance(packet._op, _core.TorchEntry | _core.TorchChooser):
        name = packet._qualified_op_name
        packet._op = entries[0][1] if len(packet.overloads()) == 1 else _core.TorchChooser(packet._op, name, entries)
        if hasattr(torch.jit, "script"):  # which PyTorch 2.16 lacks
            torch.jit._builtins._register_builtin(packet._op, name)
