"""PyTorch's operators as Keyway's: each is defined from PyTorch's schema, and PyTorch's kernel serves the CPU."""

import threading
from collections.abc import Callable
from typing import Any

import torch

from ... import _core
from ..._bridge import base_type, map_items
from ..._library import Library
from ..._ops import ops, with_overload
from .._entry import MEMORY_FORMATS
from .._special_tensors import resolved

# PyTorch's kernels rank below a user's own for the CPU.
_RANK = -1
_DEPENDS_ON_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
# PyTorch tags this as random for its `dropout_p`, but refuses any dropout in it.
_ATTENTION = "aten::_scaled_dot_product_flash_attention_for_cpu"

_library = Library("pytorch")
_lock = threading.Lock()
_served: set[str] = set()

# If a thread sets `once` to a function, the next of PyTorch's CPU kernels that Keyway runs there calls it as it ends.
after_cpu_kernel = threading.local()


def name_in_keyway(op: Any) -> str:
    """Such as `aten::add.Tensor`, or `higher_order::cond`."""
    return f"{op.namespace}::{op.name()}" if isinstance(op, torch._ops.HigherOrderOperator) else str(op.name())


def _for_torch(value: Any, kind: str) -> Any:
    """One item of a kernel's argument, whose type in the schema is `kind`."""
    if isinstance(value, _core.Tensor) and value.device.type == "meta":
        return torch.empty_strided(value.shape, value.strides, dtype=getattr(torch, value.dtype.name), device="meta")
    if isinstance(value, _core.Tensor):
        return torch.from_dlpack(value)
    if kind in ("ScalarType", "Layout"):
        return getattr(torch, str(value))
    if kind == "MemoryFormat":
        return MEMORY_FORMATS[value]
    return torch.device(str(value)) if kind == "Device" else value


def _for_keyway(result: Any) -> Any:
    if not isinstance(result, torch.Tensor):
        return result
    if result.is_meta:
        return ops.core.empty(list(result.shape), _core.TensorOptions(result.dtype, "meta"))
    return resolved(result)


def _device_of(results: Any) -> Any:
    return next((each.device for each in results if isinstance(each, torch.Tensor)), "cpu")


def _kernel(op: Any, schema: _core.Schema) -> Callable[..., Any]:
    kinds = {argument.name: base_type(argument) for argument in schema.arguments}

    def converted(name: str, value: Any) -> Any:
        return map_items(lambda item: _for_torch(item, kinds[name]), value)

    def run_in_pytorch(*args: Any, **kwargs: Any) -> Any:
        then = vars(after_cpu_kernel).pop("once", None)
        positional = [converted(name, value) for name, value in zip(kinds, args, strict=False)]
        results = op(*positional, **{name: converted(name, value) for name, value in kwargs.items()})
        if then is not None:
            then()
        if isinstance(results, tuple):  # PyTorch leaves a gradient undefined if it was not asked for
            results = [torch.empty(0, device=_device_of(results)) if each is None else each for each in results]
        return map_items(_for_keyway, results)

    return run_in_pytorch


def define(op: Any) -> str:
    """Makes sure that Keyway has one of PyTorch's overloads, and returns its exact name there.

    An operator that Keyway has exposed to PyTorch is left as it is.
    """
    name = name_in_keyway(op)
    exact = with_overload(name)
    with _lock:
        is_new = name not in _core.overload_names(name)
        if is_new:
            is_random = torch.Tag.nondeterministic_seeded in op.tags and name != _ATTENTION
            _library.define(str(op._schema), pure=not is_random)
        # An extension of PyTorch's that Keyway has loaded may have brought the definition.
        if is_new or (op.namespace == "aten" and name not in _served):
            kernel = _kernel(op, _core.find_schemas(exact)[0])
            _library.impl(name, "CPU", rank=_RANK)(kernel)
            if not _DEPENDS_ON_DATA.intersection(op.tags):
                _library.impl(name, "Meta", rank=_RANK)(kernel)
            _served.add(name)
    return exact
