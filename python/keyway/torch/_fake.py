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
from ._overload import Overload, map_tensors, strides_without_gaps, tensors_in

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

    def _broadcasts_with(self, change: Callable[[int, int], int]) -> bool:
        """Whether it does with `change(size, place)` for each symbolic size. Places count from the last dimension.

        A size stays if another argument has a fixed one in that place, to which it must be equal.
        """
        sizes = [pair for tensor in self._tensors for pair in enumerate(reversed(tensor.shape))]
        fixed = {place for place, size in sizes if isinstance(size, int) and size != 1}
        shapes = []

        def stand_in(tensor: Any) -> Tensor:
            backwards = enumerate(map(_example, reversed(tensor.shape)))
            shape = [size if place in fixed or size < 2 else change(size, place) for place, size in backwards][::-1]
            shapes.append(shape)
            return _on_meta(shape, _dense_strides(shape, list(map(_example, tensor.stride()))), tensor.dtype)

        results = self._run_meta(stand_in)
        return all(isinstance(each, Tensor) and each.shape == torch.broadcast_shapes(*shapes) for each in results)

    def _device(self) -> Any:
        """A 0-d CPU tensor goes with any device."""
        devices = [value for value in (*self._args, *self._kwargs.values()) if isinstance(value, torch.device)]
        devices += [tensor.device for tensor in self._tensors]
        return next((device for device in devices if device.type != "cpu"), "cpu")

    def _fake(self, result: Tensor, shape: Sequence[Size] | None = None) -> Any:
        """Like a result of the Meta kernel, but perhaps with a symbolic shape."""
        strides = strides_without_gaps(result.shape, result.strides)
        if shape is not None:
            strides = _dense_strides(shape, strides)
        dtype = getattr(torch, result.dtype.name)
        return torch.empty_strided(
            result.shape if shape is None else shape, strides, dtype=dtype, device=self._device()
        )

    def symbolic_results(self) -> list[Any] | None:
        """None if no size is symbolic, or the results do not simply broadcast."""
        if all(isinstance(size, int) for tensor in self._tensors for size in tensor.shape):
            return None
        # The traced sizes, small ones that differ from each other, and larger ones.
        changes = (lambda size, place: size, lambda size, place: 2 + place, lambda size, place: 2 * size + 67 - place)
        try:
            if not all(map(self._broadcasts_with, changes)):
                return None
        except (Error, RuntimeError, ValueError):  # it takes only some sizes, or the arguments do not broadcast
            return None
        shape = torch.broadcast_shapes(*(tensor.shape for tensor in self._tensors))
        return [self._fake(result, shape) for result in self._run_with_sizes(_example)]

    def exact_results(self) -> list[Any]:
        return [map_tensors(self._fake, result) for result in self._run_with_sizes(int)]


def fake_kernel(overload: Overload, symbolic: bool) -> Callable[..., Any]:
    """With `symbolic`, it tries for symbolic shapes first."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        call = _Call(overload, args, kwargs)
        return overload.as_returned((symbolic and call.symbolic_results()) or call.exact_results())

    return kernel
