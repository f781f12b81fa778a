"""The tensors of a running model. Each is on the host, on the device or on both, and crosses only when it must."""

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from ... import _core
from ..._errors import ArgumentError, KernelError
from ..._ops import ops

Sizes = Sequence[int]
Form = tuple[Any, Sizes, Sizes, int]

# The bytes that this thread has brought back from devices, under the key "bytes".
fetched = threading.local()


def _span(sizes: Sizes, strides: Sizes) -> int:
    """The number of elements from a tensor's first to its last."""
    return 0 if 0 in sizes else 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))


def form_of(tensor: Any) -> Form:
    """A tensor's dtype, sizes and strides, and the bytes that it spans."""
    sizes, strides = tuple(tensor.shape), tensor.stride()
    return tensor.dtype, sizes, strides, _span(sizes, strides) * tensor.element_size()


def _send(host: Any, device: _core.Device) -> tuple[_core.Tensor, int]:
    """A tensor on the device with the same strides, made by one direct copy, and that copy's bytes."""
    flat = host.detach().as_strided([_span(host.shape, host.stride())], [1])
    sent = ops.core.to(_core.from_dlpack(flat)[0], device)
    return _core.view_of(sent, tuple(host.shape), host.stride(), 0), flat.nbytes


def _fetch(tensor: _core.Tensor) -> Any:
    host = torch.empty_strided(tensor.shape, tensor.strides, dtype=getattr(torch, tensor.dtype.name), device="cpu")
    flat = host.as_strided([_span(tensor.shape, tensor.strides)], [1])
    ops.core.copy_(flat, _core.view_of(tensor, (len(flat),), (1,), 0))
    fetched.bytes = getattr(fetched, "bytes", 0) + flat.nbytes
    return host


def _has_strides(host: Any, strides: Sizes) -> bool:
    """Those of dimensions with one element do not count."""
    return all(size == 1 or has == wanted for size, has, wanted in zip(host.shape, host.stride(), strides, strict=True))


def _with_strides(host: Any, strides: Sizes) -> Any:
    if host.stride() == strides:
        return host
    if _has_strides(host, strides):
        return host.as_strided(host.shape, strides)
    copy = torch.empty_strided(host.shape, strides, dtype=host.dtype, device="cpu")
    unrepeated = tuple(slice(1 if stride == 0 else None) for stride in strides)
    copy[unrepeated] = host[unrepeated]
    return copy


def as_traced(saved: Any, strides: Sizes, are_known: bool) -> Any:
    """An input of a backward graph, with the strides on which the graph's views rely.

    Unless they `are_known`, some of them have been read from this very tensor, and so mean nothing if it was changed.
    """
    if saved is None:  # as for a gradient that the graph does not read
        return None
    if not are_known and not _has_strides(saved, strides):
        raise ArgumentError(
            "A hook has changed the strides of a tensor that was saved for the backward pass. Compile the model with "
            "dynamic=False, or give it contiguous inputs."
        )
    return _with_strides(saved, strides)


class Weights:
    """The copies that one device has of weights. A copy lasts as long as its weight does."""

    def __init__(self, device: _core.Device) -> None:
        self.device = device
        self.bytes_sent = 0
        self._copies: dict[int, tuple[weakref.ref[Any], object, _core.Tensor]] = {}

    def copy_of(self, weight: Any, form: Form | None, reads_values: bool) -> _core.Tensor:
        """Sends the weight, unless the device has it as it is now. `form` is its `form_of`, if that is known."""
        key, form = id(weight), form or form_of(weight)
        # PyTorch's version misses some writes, such as those through `.data`. A tensor of inference mode has none.
        if reads_values or weight.is_inference():
            stamp: object = (form, _core.fingerprint(weight.data_ptr(), form[-1]))
        else:
            stamp = (form, weight.data_ptr(), weight._version)
        if (known := self._copies.get(key)) is not None and known[1] == stamp:
            return known[2]
        del known  # the device may have no room for both
        self._copies.pop(key, None)
        copy, size = _send(weight, self.device)
        _core.Stream.current(self.device).synchronize()  # a later call may be on another stream
        self.bytes_sent += size
        self._copies[key] = (weakref.ref(weight, lambda _: self._copies.pop(key, None)), stamp, copy)
        return copy


class Target:
    """Where a model runs."""

    def __init__(self, weights: Weights, frozen_weights: bool) -> None:
        self.device, self.weights, self.frozen_weights = weights.device, weights, frozen_weights


class Value:
    """One tensor of a graph. No node writes to a tensor, so the two sides' copies never differ.

    `origin` says how to get a side that it lacks. It is one of:

    - The name of the operator whose kernel made it on the device.
    - For a view, a tuple of the value that owns its memory, its sizes, its strides, and its offset from that value's
      first element.
    - For a tensor from the host, a list of the `Target` and the name of the operator that fell back to make it. That is
      "" for an input. A weight has its `Form` there instead, or None if that can change.
    """

    __slots__ = ("device", "host", "origin")

    def __init__(self, origin: Any, host: Any = None, device: _core.Tensor | None = None) -> None:
        self.origin, self.host, self.device = origin, host, device

    def on_device(self) -> _core.Tensor:
        """The extension calls this for each tensor that a kernel is to get."""
        if self.device is not None:
            return self.device
        if type(self.origin) is tuple:
            base, sizes, strides, offset = self.origin
            self.device = _core.view_of(base.on_device(), sizes, strides, offset)
            return self.device
        target, maker = self.origin
        if type(maker) is not str:
            copy: _core.Tensor = target.weights.copy_of(self.host, maker, not target.frozen_weights)
        else:
            copy, size = _send(self.host, target.device)
            if maker:
                _core.count_bytes_from_cpu(maker, target.device, size)
        self.device = copy
        return copy

    def on_host(self) -> Any:
        """PyTorch's tensor."""
        if self.host is None and type(self.origin) is tuple:
            base, sizes, strides, offset = self.origin
            whole = base.on_host()
            self.host = whole.as_strided(sizes, strides, whole.storage_offset() + offset)
        elif self.host is None:
            self.host = _fetch(self.on_device())
        return self.host

    def owner(self) -> "Value":
        """The value whose memory this one has."""
        base: Value = self.origin[0] if type(self.origin) is tuple else self
        return base

    def sizes(self) -> Sizes:
        """For a result, which is never a view."""
        return tuple(self.host.shape) if self.device is None else self.device.shape

    def checked(self, dtype: _core.DType | None, sizes: Sizes, strides: Sizes | None) -> bool:
        """Holds a result to the graph's `sizes`, and gives it `strides`, on which its views rely. Returns False if a
        kernel of the device's has given it another dtype."""
        tensor = self.device
        if tensor is None:
            if strides is not None:
                if self.host.shape != sizes:
                    raise KernelError(f"{self.origin[1]} gave the shape {self.sizes()}, but PyTorch traced {sizes}.")
                self.host = _with_strides(self.host, strides)
            return True
        if _core.has_form(tensor, dtype, sizes, strides):
            return True
        if tensor.shape != sizes:
            raise self.unlike(dtype, sizes)
        if strides is not None and not _core.has_form(tensor, tensor.dtype, sizes, strides):
            self.device = _core.view_of(ops.core.empty([_span(sizes, strides)], tensor.options), sizes, strides, 0)
            ops.core.copy_(self.device, tensor)
        return tensor.dtype is dtype

    def unlike(self, dtype: _core.DType | None, sizes: Sizes) -> KernelError:
        """The error for a kernel's result that should have had that dtype and those sizes."""
        tensor = self.on_device()
        return KernelError(
            f"{self.origin}: its kernel for {tensor.device} returned {tensor.dtype}{list(tensor.shape)}, "
            f"but PyTorch's returns {dtype}{list(sizes)}."
        )

    def as_output(self, strides: Sizes) -> Any:
        """PyTorch's tensor, with the strides that the caller has been told of."""
        if type(self.origin) is not tuple:
            self.host = _with_strides(self.on_host(), strides)
        return self.on_host()
