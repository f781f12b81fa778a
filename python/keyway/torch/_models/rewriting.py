"""Changes to a graph that give each of its nodes the plain form that a kernel expects."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from .steps import named_arguments

aten = torch.ops.aten


def _is_number(argument: Any) -> bool:
    value = argument.meta.get("val") if isinstance(argument, Node) else argument
    return isinstance(value, bool | int | float | complex | torch.SymInt | torch.SymFloat | torch.SymBool)


def _dtype_for_numbers(node: Node) -> Any:
    """The dtype in which a node computes. That is its result's, unless it is a comparison."""
    result = node.meta["val"]
    if not isinstance(result, torch.Tensor):
        return torch.float64
    fakes = [each.meta["val"] if isinstance(each, Node) else each for each in list(named_arguments(node).values())[:2]]
    return torch.result_type(*fakes) if result.dtype is torch.bool and len(fakes) == 2 else result.dtype


def _tensor_for(module: GraphModule, user: Node, number: Any, dtype: Any) -> Node:
    """Adds a 0-d tensor with the number's value before `user`."""

    def add(op: Any, argument: Any, dtype: Any) -> Node:
        with module.graph.inserting_before(user):
            made = module.graph.call_function(op, (argument,), {"dtype": dtype})
        made.meta["val"] = user.meta["val"].new_empty((), dtype=dtype)
        return made

    # In arithmetic an int that is too large wraps around, as in a cast, but `scalar_tensor` would refuse it.
    if dtype in (torch.uint8, torch.int8, torch.int16, torch.int32):
        return add(aten._to_copy.default, add(aten.scalar_tensor.default, number, torch.int64), dtype)
    return add(aten.scalar_tensor.default, number, dtype)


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
    dtype = _dtype_for_numbers(node)
    for name in numbers:
        made = _tensor_for(module, node, named[name], dtype)
        index = list(named).index(name)
        node.update_arg(index, made) if index < len(node.args) else node.update_kwarg(name, made)


def _unwrap_effect(module: GraphModule, node: Node) -> None:
    """PyTorch orders calls that have effects by passing a token through them. Here all nodes run in order anyway."""
    token, op, *args = node.args
    count = len(op._schema.returns)
    for user in list(node.users):
        if (index := user.args[1]) > 0 and count > 1:
            user.update_arg(1, index - 1)
        else:
            user.replace_all_uses_with(node if index > 0 else token)
            module.graph.erase_node(user)
    node.target, node.args = op, tuple(args)
    node.meta["val"] = node.meta["val"][1:] if count > 1 else node.meta["val"][1] if count == 1 else None


def make_plain(module: GraphModule) -> None:
    """Rewrites the graph in place."""
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        if isinstance(node.args[1], torch._ops.OpOverload):
            _unwrap_effect(module, node)
    for node in list(module.graph.nodes):
        if node.target is aten._assert_tensor_metadata.default:
            module.graph.erase_node(node)  # it held when the graph was traced
        elif node.target is torch.ops.prims.convert_element_type.default:  # of a float that is symbolic
            node.target, node.args, node.kwargs = aten._to_copy.default, node.args[:1], {"dtype": node.args[1]}
        elif isinstance(node.target, torch._ops.OpOverload):
            _replace_numbers(module, node)
