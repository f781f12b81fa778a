"""Works out the shapes of an operator's results without running it, even where sizes are symbolic.

A symbolic size is any object with integer arithmetic, such as a `torch.SymInt` or a dimension from
`jax.export.symbolic_shape`. This is what a bridge to a compiler needs; an operator's author needs only a shape rule.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _core
from .._core import Operator
from .._ops import exact_name_of, name_of
from ._inference import infer_call
from ._sizes import Sizes, StandIn

__all__ = ["Sizes", "StandIn", "batched_arguments", "infer", "rule_of"]


def infer(
    op: Operator | str, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, *, sizes: Sizes | None = None
) -> Any:
    """What a call would return, with a `StandIn` for each tensor.

    Give a `StandIn` or a `Tensor` for each tensor argument. Sizes and ints may be symbolic, and `sizes` says how to
    treat those. The overload is chosen as in a call.

    It uses the operator's shape rule. Built-in and elementwise operators need none. Without a rule, a Meta or composite
    kernel that is written in Python runs on the stand-ins, and one in C or C++ serves only where no size is symbolic.
    Anything else is a `NoKernelError`: nothing is guessed.
    """
    return infer_call(exact_name_of(op), args, kwargs or {}, sizes or Sizes())


def rule_of(op: Operator | str) -> str | None:
    """The text of one overload's shape rule, if it has one."""
    return _core.rule_text(name_of(op))


def batched_arguments(op: Operator | str) -> dict[str, int]:
    """The arguments through which one overload can take a whole batch, or none if its rule does not promise that.

    They are those that begin with `...`. Each name comes with the number of dimensions that follow the `...`.
    """
    return _core.batched_arguments(name_of(op))
