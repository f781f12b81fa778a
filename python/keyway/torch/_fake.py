"""Fake kernels, which give PyTorch's compilers the shapes, dtypes and strides of a call's results."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException
from torch.fx.experimental.symbolic_shapes import guard_or_false, guard_or_true

from .._bridge import as_returned, base_type, items_in, map_items
from .._core import Device, Tensor, TensorOptions
from .._errors import Error, as_runtime_error
from .._layers import include
from .._ops import find_op, ops
from ..shapes import Sizes, StandIn
from ._compiling import check_guess
from ._entry import MEMORY_FORMATS
from ._overload import Overload

Size = Any  # an int, or a torch.SymInt


class _TorchSizes(Sizes):
    """Leaves to the compiled code whatever depends on values."""

    def __init__(self, name: str) -> None:
        self._name = name

    def require(self, a: Size, relation: str, b: Size) -> bool:
        holds = a == b if relation == "==" else a != b if relation == "!=" else a >= b
        if not guard_or_true(holds):
            return False
        torch._check(holds)
        return True

    def is_one(self, size: Size) -> bool:
        return bool(guard_or_false(size == 1))

    def minimum(self, a: Size, b: Size) -> Size:
        return torch.sym_min(a, b)

    def maximum(self, a: Size, b: Size) -> Size:
        return torch.sym_max(a, b)

    def unknown_size(self, bound: Size | None) -> Size:
        return _bounded(torch.library.get_ctx().new_dynamic_size(), bound)

    def unknown_number(self, type_name: str, bound: Size | None) -> Any:
        shape_env = torch.library.get_ctx()._shape_env
        if type_name not in ("int", "SymInt") or shape_env is None or not shape_env.allow_scalar_outputs:
            raise DataDependentOutputException(f"{self._name}, whose {type_name} result could be a tensor instead,")
        return _bounded(shape_env.create_unbacked_symint(), bound)


def _bounded(number: Size, bound: Size | None) -> Size:
    if bound is not None:
        torch._check(number <= bound)
    return number


def _example(size: Size) -> Any:
    """The value that it has in the call being traced. This ties the compiled code to nothing."""
    if not isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool):
        return size
    return 2 if size.node.hint is None else size.node.pytype(size.node.hint)


def _exact(size: Size) -> Any:
    """As `_example`, but this ties the compiled code to the value."""
    return size.node.pytype(size) if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) else size


def _on_meta(shape: Sequence[int], strides: Sequence[int], dtype: object) -> Tensor:
    reach = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) if all(shape) else 0
    tensor: Tensor = ops.core.as_strided(ops.core.empty([reach], TensorOptions(dtype, "meta")), shape, strides)
    return tensor


def _dense_strides(shape: Sequence[Size], like: Sequence[int]) -> list[Size]:
    """With the dimensions in the same order in memory as the strides `like` give."""
    strides: list[Size] = [0] * len(shape)
    step = 1
    for dim in sorted(range(len(shape)), key=lambda dim: (like[dim], _example(shape[dim]) > 1, -dim)):
        strides[dim] = step
        step = step * torch.sym_max(shape[dim], 1)
    return strides


class _Call:
    def __init__(self, overload: Overload, values: Sequence[Any]) -> None:
        self._overload, self._sizes = overload, _TorchSizes(overload.name)
        self._tensors = overload.tensors(values)
        # A 0-d CPU tensor goes with any device.
        devices = [item for item in items_in(values) if isinstance(item, torch.device)]
        devices += [tensor.device for tensor in self._tensors]
        self._device = next((device for device in devices if device.type != "cpu"), "cpu")
        self._values = map_items(self._for_keyway, values)

    @staticmethod
    def _for_keyway(item: Any) -> Any:
        if isinstance(item, torch.memory_format):
            return MEMORY_FORMATS.index(item)
        return "meta" if isinstance(item, torch.device) else item

    def _run_meta(self, plain: Callable[[Size], Any], tensors: Sequence[Tensor] | None = None) -> list[Any]:
        """Runs the Meta kernel, with `plain(size)` for each symbolic number."""
        if tensors is None:
            tensors = [_on_meta([*map(plain, t.shape)], [*map(plain, t.stride())], t.dtype) for t in self._tensors]
        values = map_items(plain, self._overload.with_tensors(self._values, tensors))
        with include("Meta"):
            return self._overload.own_results(find_op(self._overload.overload_name)(**self._overload.by_name(values)))

    def _broadcasts_with(self, change: Callable[[int, int], int]) -> bool:
        """Whether it does with `change(size, place)` for each symbolic size. Places count from the last dimension.

        A size stays if another argument has a fixed one in that place, to which it must be equal.
        """
        sizes = [pair for tensor in self._tensors for pair in enumerate(reversed(tensor.shape))]
        fixed = {place for place, size in sizes if isinstance(size, int) and size != 1}

        def stand_in(tensor: Any) -> Tensor:
            backwards = enumerate(map(_example, reversed(tensor.shape)))
            shape = [size if place in fixed or size < 2 else change(size, place) for place, size in backwards][::-1]
            return _on_meta(shape, _dense_strides(shape, list(map(_example, tensor.stride()))), tensor.dtype)

        tensors = list(map(stand_in, self._tensors))
        shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors))
        return all(isinstance(each, Tensor) and each.shape == shape for each in self._run_meta(_example, tensors))

    def _looks_elementwise(self) -> bool:
        if all(isinstance(size, int) for tensor in self._tensors for size in tensor.shape):
            return False
        # The traced sizes, small ones that differ from each other, and larger ones.
        changes = (lambda size, place: size, lambda size, place: 2 + place, lambda size, place: 2 * size + 67 - place)
        try:
            return all(map(self._broadcasts_with, changes))
        except (Error, RuntimeError, ValueError):  # it takes only some sizes, or the arguments do not broadcast
            return False

    def _guessed_results(self) -> list[Any]:
        """Each has the arguments' broadcast shape."""
        check_guess(self._overload)
        shape = torch.broadcast_shapes(*(tensor.shape for tensor in self._tensors))
        return [StandIn(shape, result.dtype) for result in self._run_meta(_example)]

    def _exact_results(self) -> list[Any]:
        def described(type_name: str, item: Any) -> Any:
            if isinstance(item, Tensor):
                return StandIn(item.shape, item.dtype)
            return self._sizes.unknown_number(type_name, None)

        pairs = zip(self._overload.results, self._run_meta(_exact), strict=True)
        return [map_items(functools.partial(described, base_type(each)), value) for each, value in pairs]

    def _described_results(self, may_guess: bool) -> list[Any]:
        overload = self._overload
        stand_ins = [StandIn(tensor.shape, tensor.dtype) for tensor in self._tensors]
        try:
            return overload.infer(overload.with_tensors(self._values, stand_ins), self._sizes)
        except (Error, AttributeError, TypeError, ValueError):  # which a real call on Meta raises again, if it is real
            if overload.has_rule():
                raise
        return self._guessed_results() if may_guess and self._looks_elementwise() else self._exact_results()

    def _layouts(self, shapes: list[StandIn]) -> list[Sequence[int]]:
        """Strides for each result tensor that give the order of its dimensions in memory."""
        overload = self._overload
        row_major: list[Sequence[int]] = [range(each.ndim, 0, -1) for each in shapes]
        if overload.order > 0 or overload.has_rule() or all(each.ndim < 2 for each in shapes):
            return row_major
        try:
            examples = overload.result_tensors(self._run_meta(_example))
        except Error:  # as where a size depends on values
            return row_major
        return [ops.core.empty_like(example).strides for example in examples]

    def results(self, may_guess: bool) -> list[Any]:
        """With a fake tensor for each that is one."""
        results = self._described_results(may_guess)
        if any(isinstance(item, Device) for item in items_in(results)):
            self._sizes.unknown_number("Device", None)  # since each device was replaced by Meta
        shapes = self._overload.result_tensors(results)
        tensors = [
            torch.empty_strided(
                each.shape, _dense_strides(each.shape, like), dtype=getattr(torch, each.dtype.name), device=self._device
            )
            for each, like in zip(shapes, self._layouts(shapes), strict=True)
        ]
        return self._overload.with_result_tensors(results, tensors)


def fake_call(overload: Overload, may_guess: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """With `may_guess`, a Meta kernel that cannot take symbolic sizes may be taken to be elementwise."""
    if not overload.results:
        return None
    try:
        return as_returned(_Call(overload, overload.values(args, kwargs)).results(may_guess))
    except Error as error:
        raise as_runtime_error(error) from None
