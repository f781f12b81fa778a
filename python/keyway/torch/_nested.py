"""Calls with tensors in an optional list or in a list of lists.

PyTorch's dispatcher does not look at such tensors, so it runs none of the kernels that they would need.
"""

from collections.abc import Callable
from typing import Any

import torch

from .._bridge import items_in
from ._autograd import call_with_autograd
from ._entry import has_transforms, is_wrapped
from ._overload import Overload
from ._special_tensors import is_lazy, lazy_tensor_kernel


def _tensors_in(values: list[Any]) -> list[Any]:
    """PyTorch has not checked these values yet, so they may hold anything."""
    return [each for each in items_in(values) if isinstance(each, torch.Tensor)]


def call_with_nested_tensors(overload: Overload, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Does what those kernels would, around `function`, which is PyTorch's own for the overload."""
    values = overload.values(args, kwargs)
    nested = _tensors_in([values[i] for i in overload.nested_arguments])
    seen = _tensors_in([values[i] for i in overload.tensor_arguments if i not in overload.nested_arguments])
    unfollowed = nested + seen if overload.has_nested_result else nested
    if has_transforms() and any(is_wrapped(tensor) or tensor.requires_grad for tensor in unfollowed):
        problem = "has tensors in an optional list or a list of lists, where torch.func cannot follow them"
        remedy = "Declare a Tensor[] or a Tensor?[], with no default"
        raise overload.refusal(f"{problem}. {remedy}")
    if any(map(is_lazy, nested)):
        return lazy_tensor_kernel(overload, *args, **kwargs)
    is_below_autograd = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.AutogradFunctionality)
    # Any tensor that PyTorch sees leads it to the Autograd kernel, unless that tensor was made in inference mode.
    if nested and not is_below_autograd and all(tensor.is_inference() for tensor in seen):
        return call_with_autograd(overload, function, args, kwargs)
    return function(*args, **kwargs)
