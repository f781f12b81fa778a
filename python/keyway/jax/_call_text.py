"""Writes the text that tells XLA's handler what to call. bridges/jax/call_text.cpp reads it.

A function that `jax.export` has saved holds this text, so every later release must read it. Its words are the format's
version, the overload's name, the order of the backward or 0, and then a value for each argument:

    n              None
    b 0, i -3      a bool, an int
    f N, c N N     a float and a complex number, with each double's bits as an int64
    s xHEX         a string's UTF-8 bytes; also the name of a dtype or a device
    o              a TensorOptions that sets nothing
    l N ...        a list of the next N values
    t              a tensor: the next operand
    z              a symbolic int: the last size of the next operand, which has no elements
    r              a number that an earlier call returned: the next operand's one element
"""

import struct
from collections.abc import Sequence
from typing import Any

from .._bridge import Bridged
from .._core import Device, DType, TensorOptions
from .._errors import ArgumentTypeError


class Operand:
    """Stands for the next operand among a call's arguments. Its `letter` is `t`, `z` or `r`."""

    def __init__(self, letter: str) -> None:
        self.letter = letter


def _bits(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


def _words(value: Any) -> str:
    if value is None or isinstance(value, Operand):
        return "n" if value is None else value.letter
    if isinstance(value, int):
        return f"{'b' if isinstance(value, bool) else 'i'} {int(value)}"
    if isinstance(value, float):
        return f"f {_bits(value)}"
    if isinstance(value, complex):
        return f"c {_bits(value.real)} {_bits(value.imag)}"
    if isinstance(value, list | tuple):
        return " ".join([f"l {len(value)}", *map(_words, value)])
    if isinstance(value, TensorOptions) and value.device is None:
        return "o" if value.dtype is None else _words(value.dtype)
    if isinstance(value, str | DType | Device):
        text = value.name if isinstance(value, DType) else str(value)
        return f"s x{text.encode(errors='surrogateescape').hex()}"
    raise ArgumentTypeError(f"{value!r} cannot be compiled into a call from JAX.")


def call_text(op: Bridged, values: Sequence[Any]) -> str:
    """`values` has an `Operand` in the place of each array and each symbolic int."""
    return " ".join(["1", op.name, str(op.order), *map(_words, values)])
