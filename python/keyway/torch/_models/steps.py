"""Running one node of a graph: by a kernel of the device's, or else by PyTorch's on the host."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate

from ... import _core
from ..._bridge import items_in
from ..._errors import ArgumentError, ArgumentTypeError, RegistrationError
from ..._ops import find_op
from .._special_tensors import resolved
from . import operators
from .values import Target, Value, fetched

aten = torch.ops.aten

_ARITHMETIC = (
    *(aten.add.Tensor, aten.add.Scalar, aten.mul.Tensor, aten.mul.Scalar, aten.equal.default),
    *(aten.pow.Tensor_Tensor, aten.pow.Tensor_Scalar, aten.pow.Scalar),
)


def is_variable(argument: Any) -> bool:
    """Whether an argument of a node has a part that is known only as the graph runs."""
    return any(isinstance(item, Node) for item in items_in(argument))


def keyway_dtype(dtype: Any) -> _core.DType | None:
    """None if Keyway lacks it."""
    try:
        return _core.TensorOptions(dtype).dtype
    except ArgumentTypeError:
        return None


def is_plain(tensor: Any) -> bool:
    """Whether a device can hold the tensor as PyTorch does."""
    is_lazy = tensor.is_conj() or tensor.is_neg()
    return tensor.layout == torch.strided and not is_lazy and keyway_dtype(tensor.dtype) is not None


def tensors_of(node: Node) -> list[Any]:
    """The fake tensors that a node takes and gives."""
    values = items_in([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    return [value for value in values if isinstance(value, torch.Tensor)]


def named_arguments(node: Node) -> dict[str, Any]:
    """All the arguments of an overload's call, with the defaults filled in."""
    declared = node.target._schema.arguments
    given = dict(zip((each.name for each in declared), node.args, strict=False)) | dict(node.kwargs)
    return {each.name: given.get(each.name, each.default_value) for each in declared}


def _is_same_in_core(node: Node) -> bool:
    """Whether a `core::` operator gives the node the dtype and the values that PyTorch would."""
    op, named = node.target, named_arguments(node)
    dtypes = [each.dtype for each in tensors_of(node)]
    if op is aten._to_copy.default:
        # The two differ for a value that an integer dtype cannot hold.
        return bool(torch.can_cast(dtypes[1], dtypes[0]) or dtypes[0] is torch.bool)
    if op not in _ARITHMETIC:
        return op is aten.clone.default
    # Keyway's default dtype is always float32.
    if named.get("alpha", 1) != 1 or (dtypes[0] not in dtypes[1:] and torch.get_default_dtype() is not torch.float32):
        return False
    if op not in (aten.pow.Tensor_Scalar, aten.pow.Scalar):
        return True
    number = named["self" if op is aten.pow.Scalar else "exponent"]
    # PyTorch rounds the number to the result's dtype, which matters in 16 bits.
    if dtypes[0] in (torch.float16, torch.bfloat16):
        return not is_variable(number) and number in range(-256, 257)
    # It takes a power of ±0.5 to be a square root, which has other results for -0 and -inf.
    return op is aten.pow.Scalar or not (is_variable(number) or number in (0.5, -0.5))


class Step:
    """One node. `run` takes the arguments that are variable, and gives a `Value` for each tensor that comes of it."""

    def __init__(self, node: Node, target: Target) -> None:
        self._op, self._target = node.target, target
        self._name = operators.name_in_keyway(self._op)
        if self._name.startswith("higher_order::auto_functionalized"):  # which stands for a call that writes
            self._name = operators.name_in_keyway(node.args[0])
        self._origin = [target, self._name]
        self._calls: list[_core.DeviceCall] = []
        # A call that is only a copy, and so is not worth a crossing.
        self._copy: _core.DeviceCall | None = None
        self._in_keyway: _core.Operator | None = None
        self._real_dtypes: dict[tuple[int, ...], _core.DType | None] = {}
        if isinstance(self._op, torch._ops.OpOverload):
            named = named_arguments(node)
            keywords = [each.name for each in self._op._schema.arguments if each.kwarg_only]
        else:
            named, keywords = {str(i): each for i, each in enumerate(node.args)} | dict(node.kwargs), list(node.kwargs)
        self.operands = [each for each in named.values() if is_variable(each)]
        named = {name: ... if is_variable(each) else each for name, each in named.items()}
        self._args, self._keywords = list(named.values()), keywords
        # The offset of an operator such as as_strided_scatter counts from the start of PyTorch's own storage.
        is_portable = isinstance(self._op, torch._ops.OpOverload) and not self._name.startswith("aten::as_strided")
        if is_portable and all(map(is_plain, tensors_of(node))):
            self._find_calls(node, named)

    def _find_calls(self, node: Node, named: dict[str, Any]) -> None:
        device = self._target.device

        def call(op: str, *args: Any) -> _core.DeviceCall:
            return _core.DeviceCall(op, device, list(args), Value)

        for each in self._op._schema.arguments:
            if str(each.real_type) in ("Device", "Optional[Device]") and named[each.name] is not ...:
                named[each.name] = device
        try:
            name = operators.define(self._op)
            self._calls.append(call(name, *named.values()))
        except (ArgumentError, ArgumentTypeError):
            return  # Keyway cannot hold an argument, so the node runs on the host
        except RegistrationError as error:
            if error.code == "BadSchema":
                return
            raise
        if self._op.namespace == "aten":
            self._in_keyway = find_op(name)
        if not _is_same_in_core(node):
            return
        if self._op in _ARITHMETIC:
            self._calls.append(call(name.replace("aten::", "core::"), *self._args[:2]))
        elif self._op is aten.clone.default:
            self._copy = call("core::clone", *self._args)
        else:
            self._copy = call("core::to", ..., _core.TensorOptions(named["dtype"]))

    def run(self, *operands: Any) -> Any:
        """Returns the one result, or a sequence of them."""
        for call in self._calls:
            if (results := call.run(operands)) is not NotImplemented:
                return results
        results = self._copy.run(operands) if self._copy and operands[0].owner().host is None else NotImplemented
        return self._run_on_host(operands) if results is NotImplemented else results

    def check_dtype(self, result: Value, path: tuple[int, ...], *operands: Any) -> None:
        """For a kernel's result that lacks the traced dtype. `path` has its indices among the results.

        PyTorch's trace can be the one that is wrong, as for normalizations in 16 bits, so PyTorch's kernel decides.
        """
        dtype = result.on_device().dtype
        if self._real_dtypes.get(path) is not dtype:
            args, kwargs = self._arguments_on_host(operands)
            real = functools.reduce(operator.getitem, path, self._op(*args, **kwargs))
            self._real_dtypes[path] = keyway_dtype(real.dtype)
        if self._real_dtypes[path] is not dtype:
            raise result.unlike(self._real_dtypes[path], result.sizes())

    def _arguments_on_host(self, operands: tuple[Any, ...]) -> tuple[list[Any], dict[str, Any]]:
        on_host = iter(map_aggregate(operands, lambda item: item.on_host() if type(item) is Value else item))
        args = [next(on_host) if each is ... else each for each in self._args]
        count = len(args) - len(self._keywords)
        return args[:count], dict(zip(self._keywords, args[count:], strict=True))

    def _run_on_host(self, operands: tuple[Any, ...]) -> Any:
        device = self._target.device
        _core.apply_fallback_policy(self._name, device, any(call.has_kernel() for call in self._calls))
        fetched.bytes = 0
        args, kwargs = self._arguments_on_host(operands)
        size = fetched.bytes

        def count_call() -> None:
            _core.count_call(self._name, device, size)

        if self._in_keyway is not None and _core.has_layers():
            results = _through_layers(self._in_keyway, args, kwargs, count_call)
        else:
            results = self._op(*args, **kwargs)
            count_call()
        return map_aggregate(results, self._value_of)

    def _value_of(self, result: Any) -> Any:
        if isinstance(result, _core.Tensor):
            result = torch.from_dlpack(result)
        return Value(self._origin, resolved(result)) if isinstance(result, torch.Tensor) else result


def _through_layers(op: _core.Operator, args: list[Any], kwargs: dict[str, Any], count: Callable[[], None]) -> Any:
    """Makes the call on Keyway's CPU, so that layers see it. Trace marks a call that is counted before it returns."""
    operators.after_cpu_kernel.once = count
    try:
        return op(*args, **kwargs)
    finally:
        if vars(operators.after_cpu_kernel).pop("once", None) is not None:
            count()
