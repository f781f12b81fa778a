"""Takes a call of an exposed operator as its user writes it."""

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import _core
from .._bridge import Bridged, as_returned, base_type, map_items
from .._errors import ArgumentTypeError
from ..shapes import StandIn
from ..shapes._inference import bind
from ._call_text import call_text
from ._calls import Call, is_array, split, varying_alike
from ._shapes import JaxSizes, jax_dtype


def _for_keyway(name: str, place: int | str, value: Any) -> Any:
    """JAX takes a number for an array, so this does where every overload has a Tensor."""
    if isinstance(value, type(jnp.float32)):
        return jnp.dtype(value)
    if not isinstance(value, numbers.Number | np.bool_):
        return value
    schemas = _core.find_schemas(name)
    declared = [each for schema in schemas for i, each in enumerate(schema.arguments) if place in (i, each.name)]
    if not declared or any(base_type(each) != "Tensor" for each in declared):
        return value
    return np.asarray(value) if isinstance(value, np.generic) else jnp.asarray(value)


def _with_weak_types_settled(op: Bridged, values: list[Any]) -> list[Any]:
    """`jit` turns a Python number into a 0-d array, whose dtype must not count for more than the number's did.

    In Keyway it would, but only beside other 0-d arrays.
    """
    tensors = op.tensors(values)
    if not _core.is_elementwise(op.name) or any(each.ndim for each in tensors):
        return values
    return op.with_tensors(
        values, (each.astype(jnp.result_type(*tensors)) if each.weak_type else each for each in tensors)
    )


class Caller:
    """Makes the calls of one exposed operator. It keeps the latest compiled, so that one outside `jit` is quick too."""

    def __init__(self) -> None:
        self._overload = functools.cache(Bridged)
        # For each call's text, a list that holds its compiled function once there is one.
        self._compiled: Callable[[str], list[Any]] = functools.lru_cache(maxsize=256)(lambda text: [])

    def _bound(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Bridged, list[Any]]:
        """Chooses the overload as Keyway does, and gives a value for each of its arguments."""
        arrays = {}

        def described(item: Any) -> Any:
            if not is_array(item):
                return item
            stand_in = StandIn(item.shape, item.dtype)
            jax_dtype(stand_in.dtype.name, f"An argument of {name}")
            arrays[id(stand_in)] = item if isinstance(item, jax.Array) else jnp.asarray(item)
            return stand_in

        given = [map_items(described, _for_keyway(name, *pair)) for pair in enumerate(args)]
        named = {key: map_items(described, _for_keyway(name, key, value)) for key, value in kwargs.items()}
        try:
            overload, bound = bind(name, given, named, JaxSizes(name))
        except ArgumentTypeError as error:
            if any(isinstance(each, jax.core.Tracer) and each.ndim == 0 for each in arrays.values()):
                error.add_note("An argument that is not a tensor must be static: see jit's static_argnames.")
            raise
        op = self._overload(overload)
        values = map_items(lambda item: arrays[id(item)] if type(item) is StandIn else item, bound)
        return op, _with_weak_types_settled(op, values)

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """`name` is the operator's, or one overload's."""
        op, values = self._bound(name, args, kwargs)
        hollow, operands = split(op, values)
        text = call_text(op, hollow)
        if not (compiled := self._compiled(text)):
            compiled.append(jax.jit(Call(op, hollow, text).function))
        written, results = compiled[0](*varying_alike(operands))
        remaining = iter(written)
        new_values = {i: map_items(lambda _: next(remaining), values[i]) for i in op.written}
        return as_returned(op.with_writes(results, new_values))
