"""Fake kernels, from Meta kernels.

A Meta kernel takes plain sizes, and turning a symbolic size into one ties the compiled code to it. So the Meta kernel
is first tried on stand-in sizes, which ties nothing. If every result has the broadcast shape of the arguments each
time, the fake kernel says just that.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._core import Tensor, TensorOptions
from .._errors import Error
from .._ops import ops
from ._overload import Overload, map_tensors, tensors_in

Size = Any  # an int, or a torch.SymInt


def _example(size: Size) -> int:
    """The value that it has in the call being traced. This adds no guard."""
    if isinstance(size, int):
        return size
    return 2 if size.node.hint is None else int(size.node.hint)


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


def _plain(value: Any) -> Any:
    """A symbolic number as a plain one, which adds a guard."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, torch.device):
        return "meta"
    kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    return kinds[type(value)](value) if type(value) in kinds else value


class _Call:
    def __init__(self, overload: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._overload, self._args, self._kwargs = overload, args, kwargs
        self._tensors = list(tensors_in((args, *kwargs.values())))

    def _run_meta(self, stand_in: Callable[[Any], Tensor]) -> list[Any]:
        named = {name: _plain(map_tensors(stand_in, value)) for name, value in self._kwargs.items()}
        return self._overload.call(_plain(map_tensors(stand_in, self._args)), named)

    def _run_with_sizes(self, size_of: Callable[[Size], int]) -> list[Any]:
        return self._run_meta(lambda t: _on_meta(list(map(size_of, t.shape)), list(map(size_of, t.stride())), t.dtype))

    def _broadcasts_with(self, change: Callable[[int], int]) -> bool:
        """Whether it still does when the symbolic sizes change. One that equals a fixed size may have to, and stays."""
        fixed = {0, 1} | {size for tensor in self._tensors for size in tensor.shape if isinstance(size, int)}
        shapes = []

        def stand_in(tensor: Any) -> Tensor:
            shape = [size if size in fixed else change(size) for size in map(_example, tensor.shape)]
            shapes.append(shape)
            return _on_meta(shape, _dense_strides(shape, list(map(_example, tensor.stride()))), tensor.dtype)

        results = self._run_meta(stand_in)
        return all(isinstance(each, Tensor) and each.shape == torch.broadcast_shapes(*shapes) for each in results)

    def _device(self) -> Any:
        """A 0-d CPU tensor goes with any device."""
        devices = [value for value in (*self._args, *self._kwargs.values()) if isinstance(value, torch.device)]
        devices += [tensor.device for tensor in self._tensors]
        return next((device for device in devices if device.type != "cpu"), "cpu")

    def _fake(self, result: Tensor, shape: Sequence[Size], strides: Sequence[Size], is_view: bool) -> Any:
        dtype = getattr(torch, result.dtype.name)
        if is_view:  # which the real kernel copies
            return torch.empty(shape, dtype=dtype, device=self._device())
        return torch.empty_strided(shape, strides, dtype=dtype, device=self._device())

    def symbolic_results(self) -> list[Any] | None:
        """None if no size is symbolic, or the results do not simply broadcast."""
        if all(isinstance(size, int) for tensor in self._tensors for size in tensor.shape):
            return None
        try:
            if not all(map(self._broadcasts_with, (lambda size: size, lambda size: 2, lambda size: 3 * size + 4))):
                return None
        except (Error, RuntimeError, ValueError):  # it takes only some sizes, or the arguments do not broadcast
            return None
        shape = torch.broadcast_shapes(*(tensor.shape for tensor in self._tensors))
        return [
            self._fake(result, shape, _dense_strides(shape, result.strides), declared.has_alias)
            for declared, result in zip(self._overload.results, self._run_with_sizes(_example), strict=True)
        ]

    def exact_results(self) -> list[Any]:
        return [
            map_tensors(lambda each, view=declared.has_alias: self._fake(each, each.shape, each.strides, view), result)  # type: ignore[misc]
            for declared, result in zip(self._overload.results, self._run_with_sizes(int), strict=True)
        ]


def fake_kernel(overload: Overload, symbolic: bool) -> Callable[..., Any]:
    """With `symbolic`, it tries for symbolic shapes first."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        call = _Call(overload, args, kwargs)
        return overload.as_returned((symbolic and call.symbolic_results()) or call.exact_results())

    return kernel
