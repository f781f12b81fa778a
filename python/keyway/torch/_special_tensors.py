"""Kernels for tensors that must be replaced by plain ones before a call."""

from typing import Any

import torch

from .._bridge import as_returned, items_in
from ._overload import Overload


def is_lazy(tensor: torch.Tensor) -> bool:
    """Whether its values are not those in its memory."""
    return bool(tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor())


def resolved(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, or a copy if it is lazy."""
    return tensor.clone() if is_lazy(tensor) else tensor


def lazy_tensor_kernel(overload: Overload, /, *args: Any, **kwargs: Any) -> Any:
    """For conjugated and negated views, and zeros that have no memory.

    PyTorch copies these by itself, but misses those in some lists, and cannot serve an operator that writes.
    """
    values = overload.values(args, kwargs)
    for i in overload.written:
        if any(map(is_lazy, items_in(values[i]))):
            problem = f"cannot write to '{overload.names[i]}', which is a conjugated or negated view, or has no memory"
            raise overload.refusal(problem)
    plain = map(resolved, overload.tensors(values))
    return as_returned(overload.call(overload.with_tensors(values, plain)))


def dead_wrapper_kernel(overload: Overload, /, *args: Any, **kwargs: Any) -> Any:
    """For tensors that have outlived a `torch.func` transform.

    Such a wrapper may hide a tensor that needs a gradient. The entry cannot see that, and has turned autograd off.
    """
    values = overload.values(args, kwargs)
    inner = map(torch._C._functorch.unwrap_if_dead, overload.tensors(values))
    with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.AutogradFunctionality, False):
        return as_returned(overload.call(overload.with_tensors(values, inner)))
