"""What is added to a call in a compiled graph, where the call alone would not be safe."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import torch

from .._bridge import items_in
from ._overload import Overload


def check_guess(overload: Overload) -> None:
    """For a fake kernel that guesses its results' shapes: has the graph being traced compare them as it runs."""
    check_shape = torch.ops.pytorch.check_shape.default
    # Export and AOTAutograd run the operator's entry, and record what that calls.
    overload.function._op.follow_up = functools.partial(_check_traced_shapes, check_shape, overload)
    # Dynamo records only the call that it is tracing, so this adds to its graph.
    node = torch._dynamo.utils.get_current_node()
    if node is None or node.target not in (overload.function, overload.function.overloadpacket):
        return
    add = node.graph.call_function
    tensors = [each for each in node.all_input_nodes if isinstance(each.meta.get("example_value"), torch.Tensor)]
    guess = add(torch.broadcast_shapes, tuple(node.graph.call_method("size", (each,)) for each in tensors))
    for index in range(len(overload.results)):
        result = node if len(overload.results) == 1 else add(operator.getitem, (node, index))
        add(check_shape, (result, guess, overload.name))


def _check_traced_shapes(check_shape: Callable[..., None], overload: Overload, returned: Any) -> None:
    for tensor in overload.result_tensors(overload.listed(returned)):
        is_traced = isinstance(tensor, torch.Tensor) and any(isinstance(size, torch.SymInt) for size in tensor.shape)
        if is_traced and not torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            check_shape(tensor, tensor.shape, overload.name)


def _may_overlap(first: Any, second: Any) -> bool:
    if first is second or not torch._C._is_alias_of(first, second):
        return False
    if first.itemsize != second.itemsize:
        return True  # PyTorch's test counts in elements
    return bool(torch._C._dynamo.guards.compute_overlapping_tensors([first, second], symbolic=True))


def ordering_rule(
    ordered_copy: Callable[[Any], Any], overload: Overload, mode: Any, function: Any, types: Any, args: Any, kwargs: Any
) -> Any:
    """For an operator that writes and is not pure, since PyTorch would take its writes for all that it does.

    It writes to copies instead, which an operator that is not pure makes before it and reads after it. So the call can
    be neither dropped nor merged.
    """
    values = overload.values(args, kwargs)
    originals = items_in([values[i] for i in overload.written])
    for pair in itertools.combinations(originals, 2):
        if _may_overlap(*pair):
            problem = "is not pure, so compiled code cannot give it two tensors to write that may overlap"
            raise overload.refusal(problem)
    with mode:
        copies = {id(tensor): ordered_copy(tensor) for tensor in originals}
    values = overload.with_tensors(values, (copies.get(id(tensor), tensor) for tensor in overload.tensors(values)))
    returned = mode.__torch_dispatch__(function, types, *overload.split(values))
    with mode:
        for tensor in originals:
            tensor.copy_(ordered_copy(copies[id(tensor)]))
    return returned
