"""Keyway's derivatives as PyTorch's backward.

The backward is a custom operator too, so that `torch.compile` can trace it without values. It calls the operator again
under Keyway's Autograd, to have the call recorded. Where there is a derivative, a layer answers that call with the
results that PyTorch saved, so no kernel runs twice. A composite kernel does run again.
"""

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import torch

from .. import _core
from .._autograd import requires_grad
from .._core import Operator, TypeSet
from .._errors import KernelError, NoKernelError
from .._layers import include
from .._library import Library
from .._ops import ops
from ._overload import Overload, map_tensors, tensors_in

_NAMESPACE = "keyway_backward"

# The overload being recorded, and what it returned the first time.
_saved: contextvars.ContextVar[tuple[str, Any] | None] = contextvars.ContextVar("keyway.saved", default=None)


@functools.cache
def _replay_layer() -> TypeSet:
    @Library("keyway_torch").layer("TorchReplay", below="Autograd", above="Verify")
    def replay(op: Operator, below: TypeSet, *args: Any) -> Any:
        saved = _saved.get()
        return saved[1] if saved is not None and saved[0] == op.name else op.redispatch(below, *args)

    return replay


def _gradients(overload: Overload, args: Any, results: Any, grads: Any, wanted: Sequence[bool]) -> list[Any]:
    """On Keyway's tensors. `grads` has one for each tensor in `results`, and `wanted` a flag for each one in `args`."""
    flags = iter(wanted)
    tracked = map_tensors(lambda tensor: requires_grad(tensor) if next(flags) else tensor, args)
    token = _saved.set((overload.name, overload.as_returned(results)))
    try:
        with include(_replay_layer()):
            recorded = overload.call(tracked, {})
    finally:
        _saved.reset(token)
    for again, first in zip(tensors_in(recorded), tensors_in(results), strict=True):
        # On a GPU, comparing would make the host wait.
        if (
            first.device.type == "cpu"
            and not ops.core.equal(again, first)
            and _core.find_difference((again, first), None)
        ):
            raise KernelError(
                f"The composite kernel of {overload.name} gave another result when it ran again for the backward pass, "
                "so its gradient would be wrong. Give it a derivative, or pass what is random as an argument."
            )
    pairs = zip(tensors_in(recorded), grads, strict=True)
    used = [(y, dy) for y, dy in pairs if dy is not None and "Autograd" in y.type_set]
    inputs = [tensor for tensor, flag in zip(tensors_in(tracked), wanted, strict=True) if flag]
    return _core.grad_of_several(([y for y, _ in used], [dy for _, dy in used], inputs))


def _define_backward(overload: Overload) -> tuple[Any, Any]:
    """A library with the operator `(arguments..., results..., grads, wanted) -> gradients`, and that operator."""
    count = len(overload.arguments)
    name = overload.name.replace("::", "__").replace(".", "__")
    given = [f"{overload.type_text(part)} v{i}" for i, part in enumerate([*overload.arguments, *overload.results])]
    library = torch.library.Library(_NAMESPACE, "FRAGMENT")
    library.define(f"{name}({', '.join(given)}, Tensor?[] grads, bool[] wanted) -> Tensor[]")

    def inputs_of(values: Sequence[Any]) -> list[Any]:
        return [tensor for tensor, flag in zip(tensors_in(values[:count]), values[-1], strict=True) if flag]

    def kernel(*values: Any) -> list[Any]:
        with torch.no_grad():
            parts = (values[:count], values[count:-2], *values[-2:])
            found = _core.with_own_tensors(functools.partial(_gradients, overload), parts)
            return [
                tensor.new_zeros(tensor.shape) if gradient is None else gradient.contiguous()
                for tensor, gradient in zip(inputs_of(values), found, strict=True)
            ]

    def fake(*values: Any) -> list[Any]:
        return [tensor.new_empty(tensor.shape) for tensor in inputs_of(values)]

    def refuse(context: Any, *grads: Any) -> None:
        raise NoKernelError(f"{overload.name} has no second derivative: Keyway's are of the first order.")

    library.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{_NAMESPACE}::{name}", fake, lib=library)
    torch.library.register_autograd(f"{_NAMESPACE}::{name}", refuse, lib=library)
    return library, getattr(getattr(torch.ops, _NAMESPACE), name).default


def register_backward(overload: Overload, library: Any) -> Any:
    """Gives the overload, which `library` has defined, its backward. Returns another library, which must be kept."""
    backward_library, backward_op = _define_backward(overload)
    hole = object()

    def fill(value: Any, tensors: Any) -> Any:
        if isinstance(value, list | tuple):
            return [fill(item, tensors) for item in value]
        return next(tensors) if value is hole else value

    def save(ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
        args = (*inputs, *(keyword_only_inputs or {}).values())
        values = (*args, *(output if len(overload.results) > 1 else (output,)))
        ctx.save_for_backward(*tensors_in(values))
        ctx.values = map_tensors(lambda tensor: hole, values)
        ctx.positional = len(inputs)
        ctx.wanted = [tensor.requires_grad for tensor in tensors_in(args)]

    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        values = fill(ctx.values, iter(ctx.saved_tensors))
        flat: list[Any] = []
        for result, grad in zip(values[len(overload.arguments) :], grads, strict=True):
            pairs = zip(result, grad, strict=True) if isinstance(result, list) else [(result, grad)]
            flat += [dy for y, dy in pairs if isinstance(y, torch.Tensor)]
        found, flags = iter(backward_op(*values, flat, ctx.wanted)), iter(ctx.wanted)

        def gradient_of(value: Any) -> Any:
            if isinstance(value, list) and all(item is None or isinstance(item, torch.Tensor) for item in value):
                return [gradient_of(item) for item in value]
            return next(found) if isinstance(value, torch.Tensor) and next(flags) else None

        return tuple(map(gradient_of, values[: ctx.positional]))

    torch.library.register_autograd(overload.name, backward, setup_context=save, lib=library)
    return backward_library
