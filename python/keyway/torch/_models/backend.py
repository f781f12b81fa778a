"""From the graph that `torch.compile` captures, to a functional one of Core ATen operators that a device can take."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import is_from_local_source
from torch.fx import GraphModule, Node

from ... import _core
from ..._errors import ArgumentError, RegistrationError
from . import operators
from .program import program_of
from .steps import named_arguments
from .values import Target, Weights

aten = torch.ops.aten

_weights: dict[_core.Device, Weights] = {}


def _is_number(argument: Any) -> bool:
    value = argument.meta.get("val") if isinstance(argument, Node) else argument
    return isinstance(value, bool | int | float | complex | torch.SymInt | torch.SymFloat | torch.SymBool)


def _replace_numbers(module: GraphModule, node: Node) -> None:
    """PyTorch lets a number stand for a tensor in arithmetic. A kernel gets a Scalar overload or a real tensor."""
    named = named_arguments(node)
    numbers = [each.name for each in node.target._schema.arguments if str(each.type) == "Tensor"]
    if not (numbers := [name for name in numbers if _is_number(named[name])]):
        return
    overload = getattr(node.target.overloadpacket, node.target._overloadname.replace("Tensor", "Scalar"), node.target)
    if (
        numbers == ["other"]
        and overload is not node.target
        and overload._schema.arguments[0].type.kind() == "TensorType"
    ):
        node.target = overload
        return
    fakes = [each.meta["val"] if isinstance(each, Node) else each for each in list(named.values())[:2]]
    dtype = torch.result_type(*fakes) if isinstance(node.meta["val"], torch.Tensor) else torch.float64
    for name in numbers:
        with module.graph.inserting_before(node):
            made = module.graph.call_function(aten.scalar_tensor.default, (named[name],), {"dtype": dtype})
        made.meta["val"] = node.meta["val"].new_empty((), dtype=dtype)
        index = list(named).index(name)
        node.update_arg(index, made) if index < len(node.args) else node.update_kwarg(name, made)


def _is_weight(node: Node) -> bool:
    """Whether an input of the captured graph is kept between calls, as a parameter, a buffer or a global is."""
    source = getattr(node, "_dynamo_source", None)
    is_static = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type") is not None
    return is_static or (source is not None and not is_from_local_source(source, only_allow_input=True))


class Backend:
    """What `keyway.torch.backend` returns."""

    __name__ = "keyway"

    def __init__(self, device: object, check_weights: bool) -> None:
        place = _core.Stream.default(device).device
        if place.type == "meta":
            raise ArgumentError("A model cannot run on meta, which holds no values.")
        self._target = Target(_weights.setdefault(place, Weights(place)), check_weights)

    @property
    def weight_bytes_sent(self) -> int:
        """The bytes of weights that have gone to the device, for all models."""
        return self._target.weights.bytes_sent

    def _decompose(self, op: Any, decomposition: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Leaves an operator whole if the device has a kernel for it."""
        try:
            if not op._schema.is_mutable and _core.has_kernel(operators.define(op), self._target.device):
                return NotImplemented
        except RegistrationError as error:
            if error.code != "BadSchema":
                raise
        return decomposition(*args, **kwargs)

    def __call__(self, captured: GraphModule, example_inputs: list[Any]) -> Any:
        is_weight = [_is_weight(node) for node in captured.graph.find_nodes(op="placeholder")]

        def compile_graph(module: GraphModule, _: list[Any]) -> Any:
            for node in list(module.graph.nodes):
                if node.target is aten._assert_tensor_metadata.default:
                    module.graph.erase_node(node)  # it held when the graph was traced
                elif node.target is torch.ops.prims.convert_element_type.default:  # of a float that is symbolic
                    node.target, node.args, node.kwargs = aten._to_copy.default, node.args[:1], {"dtype": node.args[1]}
                elif isinstance(node.target, torch._ops.OpOverload):
                    _replace_numbers(module, node)
            origins = [
                getattr(node.meta.get("desc"), "idx", None) for node in module.graph.find_nodes(op="placeholder")
            ]
            weights = {index for index, origin in enumerate(origins) if origin is not None and is_weight[origin]}
            return program_of(module, self._target, weights)

        decompositions = {
            op: functools.partial(self._decompose, op, each) for op, each in core_aten_decompositions().items()
        }
        return aot_autograd(fw_compiler=compile_graph, decompositions=decompositions)(captured, example_inputs)
