"""What a framework needs to know of an operator. The bridges to PyTorch and JAX share this."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from . import _core
from ._ops import with_overload
from .shapes import Sizes, StandIn, infer


def map_items(change: Callable[[Any], Any], value: Any) -> Any:
    """`value`, with `change` applied to everything in its lists but None."""
    if isinstance(value, list | tuple):
        return [map_items(change, item) for item in value]
    return None if value is None else change(value)


def items_in(value: Any) -> list[Any]:
    """In the order in which `map_items` meets them."""
    found: list[Any] = []
    map_items(found.append, value)
    return found


def base_type(part: _core.Argument) -> str:
    """The type of an argument's or a result's items, such as `Tensor` for `Tensor(a!)?[]`."""
    return part.type.partition("(")[0].partition("[")[0].rstrip("?!")


class Bridged:
    """One overload, or with an `order` above 0 its backward of that order.

    A backward takes the arguments and the results of the order before it, and then three lists, which
    <keyway/detail/bridged_op.h> describes. Methods take a call's `values`, one for each argument of the schema.
    """

    def __init__(self, name: str, order: int = 0) -> None:
        self.name, self.order = name, order
        self.native = _core.BridgedOp(name, order)
        self.overload_name = with_overload(name)
        self.arguments = self.native.schema.arguments
        self._all_results = self.native.schema.results
        # A framework is not given back the tensors that it has passed to be written.
        self.results = [result for result in self._all_results if not result.writes]
        self.written = [i for i, argument in enumerate(self.arguments) if argument.writes and order == 0]
        self.tensor_arguments = [i for i, argument in enumerate(self.arguments) if base_type(argument) == "Tensor"]
        self.tensor_results = [i for i, result in enumerate(self.results) if base_type(result) == "Tensor"]
        self.is_pure = order > 0 or _core.is_pure(name)

    def next_order(self) -> Self:
        """Its backward."""
        return type(self)(self.name, self.order + 1)

    def tensors(self, values: Sequence[Any]) -> list[Any]:
        """The tensors among a call's arguments, in order."""
        return items_in([values[i] for i in self.tensor_arguments])

    def with_tensors(self, values: Sequence[Any], tensors: Iterable[Any]) -> list[Any]:
        """A call's arguments, with these in place of its own tensors."""
        return _replaced(values, self.tensor_arguments, tensors)

    def result_tensors(self, results: Sequence[Any]) -> list[Any]:
        """As `tensors`, for a call's results."""
        return items_in([results[i] for i in self.tensor_results])

    def with_result_tensors(self, results: Sequence[Any], tensors: Iterable[Any]) -> list[Any]:
        """As `with_tensors`, for a call's results."""
        return _replaced(results, self.tensor_results, tensors)

    def has_rule(self) -> bool:
        """Whether a shape rule describes the results, which are then contiguous."""
        return self.order == 0 and _core.rule_text(self.name) is not None

    def own_results(self, returned: Any) -> list[Any]:
        """From what Keyway's operator returns, the results that the framework's has."""
        results = [returned] if len(self._all_results) == 1 else returned or ()
        return [value for declared, value in zip(self._all_results, results, strict=True) if not declared.writes]

    def by_name(self, values: Sequence[Any]) -> dict[str, Any]:
        """For a call of Keyway's operator. A None that stands for a default is left out."""
        pairs = zip(self.arguments, values, strict=True)
        return {each.name: value for each, value in pairs if value is not None or _takes_none(each)}

    def infer(self, values: Sequence[Any], sizes: Sizes) -> list[Any]:
        """A call's results, with a `StandIn` for each tensor. Each tensor in `values` must be one too."""
        if self.order == 0:
            return self.own_results(infer(self.overload_name, (), self.by_name(values), sizes=sizes))
        *saved, _, kept, wanted = values
        shapes = [
            StandIn(tensor.shape if kept[i] else tensor.shape[1:], tensor.dtype)
            for i in self.tensor_arguments[:-1]
            for tensor in items_in(saved[i])
        ]
        return [[shape for shape, is_wanted in zip(shapes, wanted, strict=False) if is_wanted]]

    def with_writes(self, results: Sequence[Any], new_values: dict[int, Any]) -> list[Any]:
        """For a framework that never changes a tensor: the schema's results, and then the written arguments that are
        not among them. `new_values` has those by their places."""
        remaining, left = iter(results), dict(new_values)
        places = {self.arguments[i].type.removesuffix("?"): i for i in self.written}
        all_results = []
        for declared in self._all_results:
            place = places[declared.type.removesuffix("?")] if declared.writes else None
            all_results.append(next(remaining) if place is None else new_values[place])
            left.pop(-1 if place is None else place, None)
        return [*all_results, *left.values()]

    def may_pass_batches(self) -> bool:
        """False if `batch_ranks` never finds that one call can serve a batch."""
        is_promised = _core.is_elementwise(self.name) or bool(_core.batched_arguments(self.name))
        return self.order == 0 and self.is_pure and is_promised

    def batch_ranks(self, values: Sequence[Any], is_batched: Sequence[bool]) -> list[int] | None:
        """Says whether one call can serve a batch of calls. Each tensor that is batched has the batch in front.

        If it can, this gives the number of dimensions that each tensor must have, which a batched one reaches with
        sizes of 1 after the batch. Each result then has the batch in front.
        """
        if not self.may_pass_batches() or not any(is_batched):
            return None
        tensors = self.tensors(values)
        names = [self.arguments[i].name for i in self.tensor_arguments for _ in items_in(values[i])]
        own_dims = _core.batched_arguments(self.name)
        if _core.is_elementwise(self.name):
            # A tensor with no dimensions counts for less when dtypes are promoted, and the batch would give it one.
            gains_weight = any(flag and tensor.ndim == 1 for tensor, flag in zip(tensors, is_batched, strict=True))
            if gains_weight and len({tensor.dtype for tensor in tensors}) > 1:
                return None
            own_dims = dict.fromkeys(names, 0)
        if any(flag and name not in own_dims for name, flag in zip(names, is_batched, strict=True)):
            return None
        each = list(zip(names, tensors, is_batched, strict=True))
        leading = [tensor.ndim - flag - own_dims[name] for name, tensor, flag in each if name in own_dims]
        if min(leading) < 0:
            return None  # so that the operator refuses one call of the batch
        return [1 + max(leading) + own_dims[name] if flag else tensor.ndim for name, tensor, flag in each]


def _takes_none(argument: _core.Argument) -> bool:
    return argument.type.endswith("?") or not argument.default_text


def _replaced(values: Sequence[Any], places: Sequence[int], items: Iterable[Any]) -> list[Any]:
    remaining, changed = iter(items), list(values)
    for i in places:
        changed[i] = map_items(lambda old: next(remaining), values[i])
    return changed


def as_returned(results: Sequence[Any]) -> Any:
    """None, the one result, or a tuple."""
    return tuple(results) if len(results) > 1 else results[0] if results else None
