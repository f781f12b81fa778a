"""A schema from a function's annotations."""

import collections.abc
import inspect
import types
import typing
from collections.abc import Callable, Collection

from . import _core
from ._errors import RegistrationError

_NAMES: dict[object, str] = {
    _core.Tensor: "Tensor",
    bool: "bool",
    int: "int",
    float: "float",
    complex: "complex",
    str: "str",
    _core.DType: "ScalarType",
    _core.Device: "Device",
    _core.TensorOptions: "TensorOptions",
    typing.Any: "Any",
    object: "Any",
}


def _type_text(hint: object, mark: str = "") -> str:
    """`mark` is the alias mark for any tensors in it."""
    origin, items = typing.get_origin(hint), typing.get_args(hint)
    if origin is None and isinstance(hint, collections.abc.Hashable) and hint in _NAMES:
        return _NAMES[hint] + (mark if hint is _core.Tensor else "")
    if origin in (types.UnionType, typing.Union):
        others = [item for item in items if item is not types.NoneType]
        optional = "?" if len(others) < len(items) else ""
        if len(others) == 1:
            return _type_text(others[0], mark) + optional
        if set(others) <= {bool, int, float, complex}:
            return "Scalar" + optional
    if (origin in (list, collections.abc.Sequence) and items) or (origin is tuple and items[1:] == (...,)):
        return _type_text(items[0], mark) + "[]"
    if origin is tuple and items:
        return f"({', '.join(_type_text(item, mark) for item in items)})"
    if origin in (dict, collections.abc.Mapping) and items:
        return f"Dict({_type_text(items[0])}, {_type_text(items[1], mark)})"
    raise RegistrationError(
        f"{inspect.formatannotation(hint)} has no type in a schema. Use keyway.Tensor, keyway.Scalar, bool, int, "
        "float, complex, str, keyway.DType or keyway.Device, or an optional, list, tuple or dict of them"
    )


def _default_text(value: object, type_text: str) -> str:
    if isinstance(value, _core.Device):
        value = str(value)
    if isinstance(value, str):
        return _core.quoted(value)
    if isinstance(value, list | tuple):
        items = ", ".join(_default_text(item, "") for item in value)
        return f"({items})" if type_text.rstrip("?").endswith(")") else f"[{items}]"
    if value is None or isinstance(value, bool | int | float | complex | _core.DType):
        return str(value)
    raise RegistrationError(f"its default, {value!r}, cannot be written in a schema")


def _argument_text(parameter: inspect.Parameter, hint: object, mark: str) -> str:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise RegistrationError("a schema has a fixed number of arguments. Take a list or a dict")
    if hint is parameter.empty:
        raise RegistrationError("it has no annotation")
    text = _type_text(hint, mark)
    if mark not in text:
        raise RegistrationError("it is in `mutates`, but holds no tensor")
    if parameter.default is parameter.empty:
        return f"{text} {parameter.name}"
    return f"{text} {parameter.name}={_default_text(parameter.default, text)}"


def _results_text(hint: object) -> str:
    if hint is inspect.Signature.empty:
        raise RegistrationError("it has no annotation. Write `-> None` if there is no result")
    if hint is types.NoneType:
        return "()"
    text = _type_text(hint)
    # A tuple is several results, unless it has one item or is only part of the type.
    is_several = typing.get_origin(hint) is tuple and text.endswith(")") and len(typing.get_args(hint)) > 1
    return text if is_several else f"({text})"


def schema_of(function: Callable[..., object], name: str, mutates: Collection[str]) -> str:
    """The schema of the operator `name`, which writes to the parameters in `mutates`."""
    parameters = inspect.signature(function).parameters
    hints = typing.get_type_hints(function)
    if unknown := set(mutates) - set(parameters):
        raise RegistrationError(f"{name}: `mutates` has {sorted(unknown)}, which the function does not take.")
    texts: list[str] = []
    part = "the result"
    try:
        results = _results_text(hints.get("return", inspect.Signature.empty))
        for index, parameter in enumerate(parameters.values()):
            part = f"parameter '{parameter.name}'"
            if parameter.kind is parameter.KEYWORD_ONLY and "*" not in texts:
                texts.append("*")
            mark = f"(a{index}!)" if parameter.name in mutates else ""
            texts.append(_argument_text(parameter, hints.get(parameter.name, parameter.empty), mark))
    except RegistrationError as error:
        raise RegistrationError(f"{name}, {part}: {error}.") from None
    return f"{name}({', '.join(texts)}) -> {results}"
