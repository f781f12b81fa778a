"""Turns a call of an operator into one of XLA's foreign function interface, with rules for `vmap` and `grad`."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

from .. import _core
from .._bridge import Bridged, base_type, items_in, map_items
from .._errors import ArgumentError, NoKernelError, RegistrationError
from ..shapes import StandIn
from ._call_text import Operand, call_text
from ._shapes import JaxSizes, is_number_type, jax_dtype, number_stand_in

TARGET = "keyway"
"""The name under which XLA knows the handlers."""


def check_types(schema: _core.Schema) -> None:
    """Raises an error if JAX cannot serve an overload."""
    _core.BridgedOp(schema.full_name, 0)
    containers = [each for each in schema.arguments if base_type(each) in ("Any", "Dict", "")]
    arguments = [each for each in containers if base_type(each) or "Tensor" in each.type or "Any" in each.type]
    results = [each for each in schema.results if base_type(each) != "Tensor" and not is_number_type(base_type(each))]
    for kind, refused in (("argument", arguments), ("result", results)):
        if refused:
            raise RegistrationError(f"{schema.full_name} cannot be exposed: JAX has no {refused[0].type} {kind}.")
    written = [each.type.removesuffix("?") for each in schema.arguments if each.writes]
    if any(each.writes and written.count(each.type.removesuffix("?")) != 1 for each in schema.results):
        raise RegistrationError(
            f"{schema.full_name} cannot be exposed: its marks do not say which argument it returns."
        )


def is_array(item: Any) -> bool:
    """Whether it is one of JAX's arrays or tracers, or another library's array."""
    return isinstance(item, jax.Array) or _core.is_array(item)


def split(op: Bridged, values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """A call's values with an `Operand` for each that is not static, and those operands."""
    operands = []

    def hollowed(is_tensor: bool, item: Any) -> Any:
        if jax.export.is_symbolic_dim(item):
            operands.append(jnp.zeros((0, item), bool))
            return Operand("z")
        if not is_array(item):
            return item
        operands.append(item)
        return Operand("t" if is_tensor else "r")

    pairs = enumerate(values)
    return [map_items(functools.partial(hollowed, i in op.tensor_arguments), value) for i, value in pairs], operands


def _filled(hollow: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """Undoes `split`."""
    remaining = iter(operands)

    def fill(item: Any) -> Any:
        if not isinstance(item, Operand):
            return item
        return next(remaining).shape[-1] if item.letter == "z" else next(remaining)

    return list(map_items(fill, hollow))


def varying_alike(operands: Sequence[Any]) -> list[Any]:
    """Inside `shard_map`, makes each operand vary along every mesh axis that any does, as JAX's own operations do.

    The gradient of one that did not is then summed along that axis.
    """
    own = [jax.typeof(each).manual_axis_type.varying for each in operands]
    missing = [tuple(frozenset().union(*own) - axes) for axes in own]
    return [
        jax.lax.pcast(each, axes, to="varying") if axes else each for each, axes in zip(operands, missing, strict=True)
    ]


def _result_like(operands: Sequence[Any], shape: Sequence[Any], dtype: Any) -> Any:
    """The type of a result, which inside `shard_map` varies as the operands do."""
    axes = jax.typeof(operands[0]).manual_axis_type if operands else None
    if axes is None or not axes.varying:
        return jax.ShapeDtypeStruct(shape, dtype)
    sharding = jax.NamedSharding(jax.sharding.get_abstract_mesh(), jax.P())
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding, manual_axis_type=axes)


class Call:
    """An operator with fixed values for its static arguments, as a function of its operands.

    It gives a pair: the new values of the operands that it writes, and the results.
    """

    def __init__(self, op: Bridged, hollow: Sequence[Any], text: str) -> None:
        self._op, self._hollow, self._text = op, hollow, text
        places = [i for i, value in enumerate(hollow) for item in items_in(value) if isinstance(item, Operand)]
        # These two lists have the numbers of operands.
        self._tensors = [operand for operand, place in enumerate(places) if place in op.tensor_arguments]
        self._written = [operand for operand, place in enumerate(places) if place in op.written]
        self.function: Any = jax.custom_vjp(self._batchable if op.may_pass_batches() else self._run)
        self.function.defvjp(self._forward, lambda backward, grads: backward(grads[1], grads[0]), symbolic_zeros=True)

    def _result_shapes(self, operands: Sequence[Any]) -> list[Any]:
        """The results, with a `StandIn` for each array."""
        op, values = self._op, _filled(self._hollow, operands)
        stand_ins = [StandIn(tensor.shape, tensor.dtype) for tensor in op.tensors(values)]
        try:
            results = op.infer(op.with_tensors(values, stand_ins), JaxSizes(op.name))
        except NoKernelError:
            if op.results or op.has_rule():
                raise
            results = []  # it only writes, so it needs no Meta kernel
        if [each.shape for each in stand_ins] != [each.shape for each in op.tensors(values)]:
            raise ArgumentError(f"{op.name} would resize a tensor that it writes. Pass one that has the right shape.")
        for i, declared in enumerate(op.results):
            if i not in op.tensor_results:
                results[i] = map_items(functools.partial(number_stand_in, base_type(declared)), results[i])
        return results

    def _run(self, *operands: Any) -> tuple[list[Any], list[Any]]:
        results = self._result_shapes(operands)
        shapes = [_result_like(operands, operands[i].shape, operands[i].dtype) for i in self._written]
        for each in items_in(results):
            shapes.append(
                _result_like(operands, each.shape, jax_dtype(each.dtype.name, f"A result of {self._op.name}"))
            )
        function = jax.ffi.ffi_call(
            TARGET,
            shapes,
            has_side_effect=not self._op.is_pure,
            vmap_method="sequential",
            input_output_aliases={operand: i for i, operand in enumerate(self._written)},
        )
        outputs = iter(function(*operands, call=self._text))
        return [next(outputs) for _ in self._written], map_items(lambda _: next(outputs), results)

    def _batchable(self, *operands: Any) -> Any:
        function = custom_vmap(self._run)
        function.def_vmap(self._batched)
        return function(*operands)

    def _batched(self, count: int, is_batched: list[bool], *given: Any) -> tuple[Any, Any]:
        """Passes the batch through one call where the operator allows that, and otherwise loops."""
        operands, flags = list(given), list(is_batched)
        for i in self._written:
            if not flags[i]:
                operands[i], flags[i] = jnp.broadcast_to(operands[i], (count, *operands[i].shape)), True
        ranks = self._op.batch_ranks(_filled(self._hollow, operands), [flags[i] for i in self._tensors])
        if ranks is None:
            outputs = jax.vmap(self._run, [0 if flag else None for flag in flags], axis_size=count)(*operands)
        else:
            for i, rank in zip(self._tensors, ranks, strict=True):
                operands[i] = jnp.expand_dims(operands[i], range(1, 1 + rank - operands[i].ndim))
            outputs = self._batchable(*operands)
        return outputs, jax.tree.map(lambda _: True, outputs)

    def _forward(self, *primals: Any) -> tuple[Any, Any]:
        """Also returns the backward. That holds the arrays that it reads, and a placeholder for each other.

        JAX traces this once for each choice of perturbed operands, and 0.10 may pair the arrays of one trace with the
        function of another. So the function is the same for every choice, and reads it from empty arrays' shapes.
        """
        op, operands = self._op, [each.value for each in primals]
        outputs = self.function(*operands)
        if op.written:
            return outputs, jax.tree_util.Partial(functools.partial(self._refuse_gradient, len(operands)))
        kept, constant = op.native.needs()
        values = _filled(self._hollow, operands)
        varies = [not constant[i] for i in op.tensor_arguments for _ in items_in(values[i])]
        pairs = zip(self._tensors, varies, strict=True)
        marks = [jnp.zeros((0, int(flag and _is_perturbed(primals[i]))), bool) for i, flag in pairs]
        backward, saved = op.next_order(), [*values, *outputs[1]]
        for i in backward.tensor_arguments[:-1]:
            if not kept[i]:
                saved[i] = map_items(lambda tensor: jnp.zeros((0, *tensor.shape), tensor.dtype), saved[i])
        hollow, residuals = split(backward, saved)
        count = len(primals)  # the backward must not hold those, which are tracers

        def run_backward(residuals: list[Any], marks: list[Any], at_results: list[Any], _: object) -> tuple[Any, ...]:
            wanted = [mark.shape[-1] == 1 for mark in marks]
            grads = [grad if _is_used(grad) else None for grad in op.result_tensors(at_results)]
            gradients = {}
            if any(wanted) and any(grad is not None for grad in grads):
                _, (found,) = _traced(backward, [*_filled(hollow, residuals), grads, kept, wanted])
                gradients = dict(zip(itertools.compress(self._tensors, wanted), found, strict=True))
            return tuple(map(gradients.get, range(count)))

        return outputs, jax.tree_util.Partial(run_backward, residuals, marks)

    def _refuse_gradient(self, count: int, *grads: Any) -> tuple[None, ...]:
        if any(map(_is_used, items_in(grads))):
            raise ArgumentError(f"{self._op.name} writes to a tensor, so it has no gradient. Use its functional form.")
        return (None,) * count


def _is_perturbed(primal: Any) -> bool:
    return bool(primal.perturbed and jnp.issubdtype(primal.value.dtype, jnp.inexact))


def _is_used(grad: Any) -> bool:
    return not isinstance(grad, SymbolicZero) and grad.dtype != jax.dtypes.float0


def _traced(op: Bridged, values: Sequence[Any]) -> Any:
    hollow, operands = split(op, values)
    return Call(op, hollow, call_text(op, hollow)).function(*varying_alike(operands))
