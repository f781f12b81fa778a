"""`keyway.ops`, and finding operators by name."""

from __future__ import annotations

import sys

from . import _core
from ._core import Operator
from ._errors import Error, NotFoundError


def find_op(name: str) -> Operator:
    """The operator `"ns::name"` with all its overloads, or the one overload `"ns::name.overload"`.

    The overload with no name is `"ns::name.default"`. An unknown name is a `NotFoundError` that gives the nearest ones.
    """
    return _core.find_op(name)


def list_ops() -> list[str]:
    """The name of each overload of each operator that is defined, in order."""
    return _core.op_names()


def is_pure(op: Operator | str) -> bool:
    """Whether a compiler may drop, merge or repeat calls of one overload.

    It is false for an operator that was defined with `pure=False`, and for one that has no result and writes nothing.
    """
    return _core.is_pure(name_of(op))


def name_of(op: Operator | str) -> str:
    """For functions that take either."""
    return op if isinstance(op, str) else op.name


def check_aten_name(name: str) -> None:
    """PyTorch's operators are defined only as models need them, so a slip in a name shows only if PyTorch is asked."""
    packet, _, overload = name.removeprefix("aten::").partition(".")
    if name.startswith("aten::") and (torch := sys.modules.get("torch")) is not None:
        found = getattr(torch.ops.aten, packet, None)
        if found is None or (overload and overload not in found.overloads()):
            raise NotFoundError(f"PyTorch has no operator {name}.")


def with_overload(name: str) -> str:
    """An overload's full name, with `.default` for the one that has none."""
    return name if "." in name else f"{name}.default"


def exact_name_of(op: Operator | str) -> str:
    """As `name_of`, but the overload with no name ends in `.default`, which an Operator's own name leaves out."""
    name = name_of(op)
    is_default = not isinstance(op, str) and "." not in name and op.schemas != find_op(name).schemas
    return f"{name}.default" if is_default else name


class Namespace:
    """The operators of one namespace, as attributes."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, name: str) -> Operator:
        if name.startswith("__") or name == "_Namespace__name":
            raise AttributeError(name)
        try:
            found = find_op(f"{self.__name}::{name}")
        except Error as error:
            raise AttributeError(str(error)) from None
        setattr(self, name, found)  # an Operator is only a name, so it stays right if the definition changes
        return found

    def __dir__(self) -> list[str]:
        start = f"{self.__name}::"
        return sorted({op.removeprefix(start).partition(".")[0] for op in list_ops() if op.startswith(start)})

    def __reduce__(self) -> tuple[type[Namespace], tuple[str]]:
        return Namespace, (self.__name,)

    def __repr__(self) -> str:
        return f"<keyway.ops.{self.__name}: {', '.join(dir(self)) or 'no operators'}>"


class Namespaces:
    """Every operator, as `ops.NS.NAME` or `ops.NS.NAME.OVERLOAD`."""

    def __getattr__(self, name: str) -> Namespace:
        if name.startswith("_") and name not in dir(self):
            raise AttributeError(name)
        namespace = Namespace(name)
        setattr(self, name, namespace)
        return namespace

    def __dir__(self) -> list[str]:
        return sorted({op.partition("::")[0] for op in list_ops()})


ops = Namespaces()
"""Every operator, as `ops.NS.NAME` or `ops.NS.NAME.OVERLOAD`."""
