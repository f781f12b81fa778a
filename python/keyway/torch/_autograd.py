"""Keyway's derivatives as PyTorch's backward.

The backward is an exposed operator too, so that `torch.compile` can trace it without values, and so that it has a
backward of its own.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .. import _core
from .._bridge import items_in
from .._errors import NoKernelError
from ._entry import has_transforms
from ._overload import Overload


def _placeholder(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty((0, *shape), dtype=dtype, device=device)


# A placeholder has no elements, so calls can share one, unless something must see it being made.
_shared_placeholder = functools.lru_cache(maxsize=1024)(torch.inference_mode(False)(_placeholder))


def _filled(hollow: list[Any], saved: Iterator[Any], placeholder: Callable[..., Any]) -> list[Any]:
    """Undoes what a `TorchRecorder` does to values. It puts `...` for a saved tensor, and for any other a tuple of its
    shape, dtype and device."""
    values = []
    for item in hollow:
        if item is ...:
            item = next(saved)
        elif type(item) is tuple:
            item = placeholder(*item)
        elif type(item) is list:
            item = _filled(item, saved, placeholder)
        values.append(item)
    return values


class Keyway(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """Links the results of a call that has been made to its inputs: see python/src/torch_recorder.cpp.

    Under `torch.func`, each level of differentiation runs the Autograd kernel, and so applies this for itself alone.
    """

    forward = staticmethod(_core.torch_forward)
    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        overload, hollow, kept, wanted = ctx.record
        if grads[0] is None and all(grad is None for grad in grads):
            return (None,) * (1 + sum(wanted))
        is_watched = torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0 or has_transforms()
        values = _filled(hollow, iter(ctx.saved_tensors), _placeholder if is_watched else _shared_placeholder)
        return (None, *overload.backward().function(*values, grads, kept, wanted))


def _refuse_tangents(overload: Overload, tensors: list[Any], results: list[Any]) -> None:
    if not any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        return
    if overload.written or any(each.is_floating_point() or each.is_complex() for each in results):
        raise NoKernelError(f"{overload.name} has no forward-mode derivative. Use reverse mode, such as jacrev.")


def autograd_kernel(overload: Overload, keyset: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The kernel for PyTorch's Autograd keys."""
    below = functools.partial(overload.function.redispatch, keyset & torch._C._after_autograd_keyset)
    return call_with_autograd(overload, below, args, kwargs)


def call_with_autograd(
    overload: Overload, below: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Makes a call with `below`, records it for the backward pass, and tells autograd of its writes."""
    values = overload.values(args, kwargs)
    tensors = overload.tensors(values)
    needs_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if overload.written:
        if needs_grad:
            problem = "writes to a tensor, so it has no gradient. Use its functional form"
            raise overload.refusal(problem)
        if forward_ad._current_level >= 0:
            _refuse_tangents(overload, tensors, [])
        torch._C._increment_version(items_in([values[i] for i in overload.written]))
    if needs_grad and torch._C._dispatch_has_kernel_for_dispatch_key(overload.target, "Autograd"):
        returned = overload.function._op_dk(torch._C.DispatchKey.Autograd, *args, **kwargs)
        needs_grad = False  # the user has registered a backward, which has recorded the call
    else:
        with torch._C._AutoDispatchBelowAutograd():
            returned = below(*args, **kwargs)
    if forward_ad._current_level >= 0:
        _refuse_tangents(overload, tensors, overload.result_tensors(overload.listed(returned)))
    if not needs_grad or not overload.tensor_results:
        return returned
    with enable_single_level_autograd_function():
        return overload.recorder.record(args, kwargs, returned)
