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
from .rewriting import make_plain
from .values import Target, Weights

aten = torch.ops.aten

_weights: dict[_core.Device, Weights] = {}


def _is_weight(node: Node) -> bool:
    """Whether an input of the captured graph is kept between calls, as a parameter, a buffer or a global is."""
    source = getattr(node, "_dynamo_source", None)
    is_static = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type") is not None
    return is_static or (source is not None and not is_from_local_source(source, only_allow_input=True))


class Backend:
    """What `keyway.torch.backend` returns."""

    __name__ = "keyway"

    def __init__(self, device: object, frozen_weights: bool) -> None:
        place = _core.Stream.default(device).device
        if place.type == "meta":
            raise ArgumentError("A model cannot run on meta, which holds no values.")
        _core.device_info(place)  # which refuses a device that does not exist
        self._target = Target(_weights.setdefault(place, Weights(place)), frozen_weights)
        self._wants_whole = False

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
        if op is not aten._scaled_dot_product_flash_attention_for_cpu.default:
            return decomposition(*args, **kwargs)
        # PyTorch's decomposition gives something else in the place of the second result, which the backward reads.
        # So that comes from the operator itself, whose node is dropped if nothing uses it.
        if self._wants_whole:
            return NotImplemented
        self._wants_whole = True
        try:
            whole = op(*args, **kwargs)
        finally:
            self._wants_whole = False
        return decomposition(*args, **kwargs)[0], whole[1]

    def __call__(self, captured: GraphModule, example_inputs: list[Any]) -> Any:
        is_weight = [_is_weight(node) for node in captured.graph.find_nodes(op="placeholder")]

        def compile_graph(module: GraphModule, _: list[Any], is_backward: bool = False) -> Any:
            make_plain(module)
            origins = [
                getattr(node.meta.get("desc"), "idx", None) for node in module.graph.find_nodes(op="placeholder")
            ]
            weights = {index for index, origin in enumerate(origins) if origin is not None and is_weight[origin]}
            return program_of(module, self._target, weights, is_backward)

        decompositions = {
            op: functools.partial(self._decompose, op, each)
            for op, each in core_aten_decompositions().items()
            if op.overloadpacket is not aten.index_fill  # PyTorch 2.10's writes in place, which it then refuses
        }
        compilers = {"fw_compiler": compile_graph, "bw_compiler": functools.partial(compile_graph, is_backward=True)}
        return aot_autograd(**compilers, decompositions=decompositions)(captured, example_inputs)
