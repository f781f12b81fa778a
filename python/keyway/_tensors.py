"""Making tensors, and waiting for devices."""

from __future__ import annotations

from . import _core
from ._core import Device, Tensor, TensorOptions
from ._errors import ArgumentError
from ._ops import ops

Scalar = bool | int | float | complex
"""As an annotation, the schema type `Scalar`: one number of any kind."""


def from_dlpack(array: object) -> Tensor:
    """A tensor over the memory of a NumPy array, a PyTorch tensor or any other DLPack producer's array.

    The memory lives as long as either side uses it. A read-only array gives a read-only tensor. So does one that has to
    be copied, for its negative strides or misaligned data, since no write could reach the array.
    """
    return _core.from_dlpack(array)


def _flatten(data: object) -> tuple[list[int], list[object]]:
    shape: list[int] = []
    items = [data]
    while rows := [item for item in items if isinstance(item, list | tuple | range)]:
        if len(rows) != len(items) or any(len(row) != len(rows[0]) for row in rows):
            raise ArgumentError(f"The lists are ragged: those at depth {len(shape)} do not all have one length.")
        shape.append(len(rows[0]))
        if len(shape) > 64:
            break  # which from_numbers refuses; a list may hold itself
        items = [item for row in rows for item in row]
    return shape, [item.item() if hasattr(item, "item") else item for item in items]


def _dtype_for(numbers: list[object]) -> str:
    if any(isinstance(number, complex) for number in numbers):
        return "complex64"
    if not numbers or any(isinstance(number, float) for number in numbers):
        return "float32"
    return "bool" if all(isinstance(number, bool) for number in numbers) else "int64"


def tensor(data: object, dtype: object = None, device: object = None) -> Tensor:
    """A new tensor with a copy of `data`, which is a number, nested lists of numbers, or an array.

    Unless they are given, an array keeps its dtype and device. Numbers go on the CPU, as `bool`, `int64`, `float32` or
    `complex64`. A number that the dtype cannot stand for is an error.
    """
    if hasattr(data, "__dlpack__"):
        source = from_dlpack(data)
    else:
        shape, numbers = _flatten(data)
        source = _core.from_numbers(numbers, shape, _dtype_for(numbers) if dtype is None else dtype)
    moved: Tensor = ops.core.to(source, TensorOptions(dtype, device))
    copy: Tensor = ops.core.clone(moved) if moved is source else moved
    return copy


def synchronize(device: object) -> None:
    """Waits for all the work queued on a device, and raises a `DeviceError` if any of it failed."""
    _core.synchronize(Device(device))


def current_stream(device: object) -> int:
    """The driver's handle of the stream on which a kernel must queue its work, such as a `cudaStream_t`.

    It is 0 for CUDA's legacy default stream, and for a device that has no streams.
    """
    return _core.current_stream(Device(device))
