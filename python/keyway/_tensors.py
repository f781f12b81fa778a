"""Making tensors, and waiting for devices."""

from __future__ import annotations

from . import _core
from ._core import Device, Tensor, TensorOptions
from ._errors import ArgumentError, ArgumentTypeError
from ._ops import ops

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Scalar = bool | int | float | complex
"""As an annotation, the schema type `Scalar`: one number of any kind."""


class _OnHost:
    """Asks a producer for its array on the CPU. It can do that from devices that Keyway has no backend for."""

    def __init__(self, array: Any, copy: bool | None) -> None:
        self._array, self._copy = array, copy

    def __dlpack__(self, **options: object) -> object:
        return self._array.__dlpack__(dl_device=(1, 0), copy=self._copy, **options)


def from_dlpack(array: object, *, device: object = None, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of a NumPy array, a PyTorch tensor or any other DLPack producer's array.

    The memory lives as long as either side uses it. A read-only array gives a read-only tensor. So does one that has to
    be copied, for its negative strides or misaligned data, since no write could reach the array.

    With another `device`, or with `copy=True`, the result is a copy that may be written. With `copy=False`, an array
    that would have to be copied is a `BufferError`.
    """
    is_far = not isinstance(array, Tensor) and hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] != 1
    if is_far and device is not None and Device(device).type == "cpu":
        array, copy = _OnHost(array, copy), copy is not False
    source, is_copy = _core.from_dlpack(array)
    wanted = source.device if device is None else Device(device)
    moves = wanted.type != source.device.type or wanted.index not in (None, source.device.index)
    if copy is False and (moves or is_copy):
        raise BufferError(f"The array cannot be a tensor on {wanted} with copy=False.")
    result: Tensor = ops.core.to(source, wanted) if moves else ops.core.clone(source) if copy else source
    return result


def unpickle_tensor(data: bytes | None, shape: tuple[int, ...], dtype: str, device: str) -> Tensor:
    """Stored pickles name this function, so it must keep its name, its module and these arguments."""
    options = TensorOptions(dtype, device)
    result: Tensor = (
        ops.core.empty(shape, options) if data is None else ops.core.to(_core.from_bytes(data, shape, dtype), options)
    )
    return result


def _flatten(data: object) -> tuple[list[int], list[object], list[Tensor]]:
    """The shape of nested lists, their numbers in order, and those of their rows that were arrays."""
    shape: list[int] = []
    items = [data]
    arrays: list[Tensor] = []
    while len(shape) <= 64:  # from_numbers refuses more; a list may hold itself
        found = {i: from_dlpack(item) for i, item in enumerate(items) if getattr(item, "ndim", 0) > 0}
        arrays += found.values()
        if len(found) == len(items) and len({array.shape for array in found.values()}) == 1 and found[0].size == 0:
            return [*shape, *found[0].shape], [], arrays  # its lists would not show the sizes after a 0
        items = [found[i].tolist() if i in found else item for i, item in enumerate(items)]
        rows = [item for item in items if isinstance(item, list | tuple | range)]
        if not rows:
            break
        if len(rows) != len(items) or any(len(row) != len(rows[0]) for row in rows):
            raise ArgumentError(f"The lists are ragged: those at depth {len(shape)} do not all have one length.")
        shape.append(len(rows[0]))
        items = [item for row in rows for item in row]
    return shape, [item.item() if hasattr(item, "item") else item for item in items], arrays


def _dtype_for(numbers: list[object], arrays: list[Tensor]) -> str:
    if names := sorted({array.dtype.name for array in arrays}):
        if len(names) > 1:
            raise ArgumentTypeError(f"The arrays have different dtypes, {' and '.join(names)}. Give a dtype.")
        return names[0]
    if any(isinstance(number, complex) for number in numbers):
        return "complex64"
    if not numbers or any(isinstance(number, float) for number in numbers):
        return "float32"
    return "bool" if all(isinstance(number, bool) for number in numbers) else "int64"


def tensor(data: object, dtype: object = None, device: object = None) -> Tensor:
    """A new tensor with a copy of `data`, which is a number, an array, or nested lists of those.

    Unless they are given, an array keeps its dtype and device. Lists go on the CPU, with the dtype of their arrays if
    any has a dimension, and else as `bool`, `int64`, `float32` or `complex64`. A number that the dtype cannot stand for
    is an error.
    """
    if _core.is_array(data):
        source = from_dlpack(data)
    else:
        shape, numbers, arrays = _flatten(data)
        source = _core.from_numbers(numbers, shape, _dtype_for(numbers, arrays) if dtype is None else dtype)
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
