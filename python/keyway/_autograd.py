"""Gradients."""

from __future__ import annotations

from . import _core
from ._core import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def requires_grad(array: object) -> Tensor:
    """A view of a tensor or array whose uses are recorded for `grad`, as are those of whatever is computed from it."""
    return _core.requires_grad(array)


def detach(array: object) -> Tensor:
    """A view whose uses are not recorded."""
    if type(array) is not Tensor and isinstance(array, Tensor):
        return array  # a keyway.shapes.StandIn, whose uses are never recorded
    return _core.detach(array)


def grad(y: Tensor, inputs: Sequence[Tensor], dy: object = None, *, create_graph: bool = False) -> list[Tensor]:
    """The gradient of `y` for each of `inputs`, which must come from `requires_grad`.

    `dy` is the gradient of `y` itself, and may be left out if `y` has one element. It is an error if `y` was not
    computed from an input, or came through an operator with neither a derivative nor a composite kernel.

    With `create_graph`, the gradients are recorded too, and so can be differentiated in turn.
    """
    return _core.grad((y, inputs, dy), create_graph)
