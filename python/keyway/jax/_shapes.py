"""The shapes and dtypes of a call's results, as JAX must be told them."""

from typing import Any, NoReturn

import jax
import jax.numpy as jnp

from .._errors import ArgumentTypeError, NoKernelError
from ..shapes import Sizes, StandIn

Size = Any  # an int, or one of JAX's symbolic dimensions

# A number that an operator returns is a 0-d array. An int is narrowed as JAX's own are, but the handler checks it.
_NUMBER_DTYPES = {
    **dict.fromkeys(("bool", "SymBool"), "bool"),
    **dict.fromkeys(("int", "SymInt"), "int64"),
    **dict.fromkeys(("float", "SymFloat"), "float64"),
    "complex": "complex128",
}
is_number_type = _NUMBER_DTYPES.__contains__


def jax_dtype(name: str, what: str) -> Any:
    """JAX's dtype of that name. It is an error if JAX lacks it, or would silently take another for it."""
    try:
        dtype = jnp.dtype(name)
    except TypeError:
        raise ArgumentTypeError(f"{what} is {name}, which JAX does not have.") from None
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise ArgumentTypeError(
            f"{what} is {name}, which JAX has turned off. Set jax_enable_x64, or use another dtype."
        )
    return dtype


def number_stand_in(type_name: str, value: object = None) -> StandIn:
    """The array for a result of that schema type, whatever its value."""
    name = _NUMBER_DTYPES[type_name]
    return StandIn((), jax.dtypes.canonicalize_dtype(name) if name == "int64" else name)


class JaxSizes(Sizes):
    """What JAX cannot tell of symbolic sizes is left to the kernel, whose results the handler compares with these."""

    def __init__(self, name: str) -> None:
        self._name = name

    def require(self, a: Size, relation: str, b: Size) -> bool:
        try:
            return super().require(a, relation, b)
        except jax.errors.InconclusiveDimensionOperation:
            return True

    def minimum(self, a: Size, b: Size) -> Size:
        return jax.core.min_dim(a, b)

    def maximum(self, a: Size, b: Size) -> Size:
        return jax.core.max_dim(a, b)

    def unknown_size(self, bound: Size | None) -> NoReturn:
        raise NoKernelError(
            f"{self._name} has a result whose size depends on the data, which JAX cannot compile. "
            "Pad it to a fixed size, and return the count too."
        )

    def unknown_number(self, type_name: str, bound: Size | None) -> StandIn:
        return number_stand_in(type_name)
