"""The kernel of an overload with a Scalar or a complex number, which PyTorch's stable C ABI cannot carry.

It packs each as three floats, and calls a hidden operator that takes those. The first is the number's kind: 0 for a
bool, 1 for an int, 2 for a float and 3 for a complex number. An int's two parts are its quotient and its remainder by
2**32.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .._bridge import as_returned, base_type, map_items
from .._core import Argument
from ._overload import Overload


def _packed(number: complex) -> list[float]:
    if isinstance(number, bool):
        return [0, number, 0]
    if isinstance(number, int):
        return [1, *divmod(number, 2**32)]
    return [3 if isinstance(number, complex) else 2, number.real, number.imag]


def _unpacked(value: Any) -> Any:
    if not value or not isinstance(value[0], float):
        return value and [_unpacked(item) for item in value]
    kind, first, second = value
    if kind == 1:
        return int(first) * 2**32 + int(second)
    return bool(first) if kind == 0 else first if kind == 2 else complex(first, second)


def _places(parts: Sequence[Argument]) -> list[int]:
    return [i for i, part in enumerate(parts) if base_type(part) in ("Scalar", "complex")]


def packing_kernel(overload: Overload, packed: Any) -> Callable[..., Any]:
    """`packed` is the hidden operator."""
    argument_places, result_places = _places(overload.arguments), _places(overload.results)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        values = overload.values(args, kwargs)
        for i in argument_places:
            values[i] = map_items(_packed, values[i])
        returned = packed._op(*values)
        if not result_places:
            return returned
        results = overload.listed(returned)
        return as_returned([_unpacked(value) if i in result_places else value for i, value in enumerate(results)])

    return kernel
