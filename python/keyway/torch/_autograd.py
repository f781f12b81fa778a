"""Keyway's derivatives as PyTorch's backward.

The backward is an exposed operator too, so that `torch.compile` can trace it without values, and so that it has a
backward of its own.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .._bridge import as_returned, items_in
from .._errors import ArgumentError, NoKernelError, as_runtime_error
from ._overload import Overload


@dataclasses.dataclass(slots=True)
class _Record:
    """A call without its tensors. In the place of one that the backward does not read is its placeholder's form."""

    overload: Overload
    values: list[Any]
    results: list[Any]
    forms: list[tuple[Sequence[int], torch.dtype, torch.device] | None]
    kept: list[bool]
    wanted: list[bool]


class Keyway(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """Links the results of a call that has been made to its inputs.

    Under `torch.func`, each level of differentiation runs the Autograd kernel, and so applies this for itself alone.
    """

    @staticmethod
    def forward(ctx: Any, call: tuple[_Record, list[Any], list[Any]], *inputs: Any) -> tuple[Any, ...]:
        ctx.record, saved, outputs = call
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        record: _Record = ctx.record
        if all(grad is None for grad in grads):
            return (None,) * (1 + sum(record.wanted))
        overload, saved = record.overload, iter(ctx.saved_tensors)
        tensors = (
            next(saved) if form is None else torch.empty((0, *form[0]), dtype=form[1], device=form[2])
            for form in record.forms
        )
        values = overload.with_tensors(record.values, tensors) + overload.with_result_tensors(record.results, tensors)
        return (None, *overload.backward().function(*values, grads, record.kept, record.wanted))


def _recorded(overload: Overload, values: list[Any], tensors: list[Any], results: list[Any]) -> list[Any]:
    """The results, linked to those of the arguments' `tensors` that need a gradient."""
    outputs = overload.result_tensors(results)
    kept, read, varies = overload.backward_needs(values, results)
    wanted = [flag and tensor.requires_grad for tensor, flag in zip(tensors, varies, strict=True)]
    if not outputs or not any(wanted):
        return results
    pairs = list(zip(tensors + outputs, read, strict=True))
    holes = range(len(pairs))
    record = _Record(
        overload,
        overload.with_tensors(values, holes),
        overload.with_result_tensors(results, holes),
        [None if is_read else (tensor.shape, tensor.dtype, tensor.device) for tensor, is_read in pairs],
        kept,
        wanted,
    )
    call = (record, [tensor for tensor, is_read in pairs if is_read], outputs)
    inputs = [tensor for tensor, flag in zip(tensors, wanted, strict=True) if flag]
    if not torch._C._are_functorch_transforms_active():
        return overload.with_result_tensors(results, Keyway.apply(call, *inputs))
    with enable_single_level_autograd_function():
        return overload.with_result_tensors(results, Keyway.apply(call, *inputs))


def _refuse_tangents(overload: Overload, tensors: list[Any], results: list[Any]) -> None:
    if not any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        return
    if overload.written or any(each.is_floating_point() or each.is_complex() for each in results):
        raise NoKernelError(f"{overload.name} has no forward-mode derivative. Use reverse mode, such as jacrev.")


def _below(overload: Overload, keyset: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    with torch._C._AutoDispatchBelowAutograd():
        return overload.listed(overload.function.redispatch(keyset & torch._C._after_autograd_keyset, *args, **kwargs))


def autograd_kernel(overload: Overload, keyset: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Records a call for the backward pass, and tells autograd of its writes."""
    values = overload.values(args, kwargs)
    tensors = overload.tensors(values)
    needs_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if overload.written:
        if needs_grad:
            problem = "writes to a tensor, so it has no gradient. Use its functional form"
            raise as_runtime_error(ArgumentError(f"{overload.name} {problem}."))
        if forward_ad._current_level >= 0:
            _refuse_tangents(overload, tensors, [])
        torch._C._increment_version(items_in([values[i] for i in overload.written]))
    if needs_grad and torch._C._dispatch_has_kernel_for_dispatch_key(overload.target, "Autograd"):
        results = overload.listed(overload.function._op_dk(torch._C.DispatchKey.Autograd, *args, **kwargs))
        needs_grad = False  # the user has registered a backward, which has recorded the call
    else:
        results = _below(overload, keyset, args, kwargs)
    if forward_ad._current_level >= 0:
        _refuse_tangents(overload, tensors, overload.result_tensors(results))
    return as_returned(_recorded(overload, values, tensors, results) if needs_grad else results)
