"""Makes Keyway's operators functions of JAX's. Importing this imports JAX."""

import contextlib
import ctypes
import inspect
from collections.abc import Callable
from typing import Any

import jax

from .. import _core
from .._core import Operator
from .._ops import exact_name_of, find_op
from .._plugins import load_plugin
from ._caller import Caller
from ._calls import TARGET, check_types
from ._hoisting import keep_effects_in_loops

__all__ = ["TARGET", "expose"]


def _register_handlers() -> None:
    if jax.__version_info__ < (0, 10):
        raise ImportError(f"keyway.jax needs JAX 0.10 or later, but this is {jax.__version__}.")
    load_plugin("jax")
    for platform, address in zip(("cpu", "CUDA"), find_op("jax::handlers")(), strict=True):
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(ctypes.c_void_p(address)), platform=platform)


def _signature_of(schema: _core.Schema) -> inspect.Signature:
    parameter = inspect.Parameter
    return inspect.Signature(
        [
            parameter(
                each.name,
                parameter.KEYWORD_ONLY if each.keyword_only else parameter.POSITIONAL_OR_KEYWORD,
                default=each.default if each.default_text else parameter.empty,
            )
            for each in schema.arguments
        ]
    )


def _function_for(name: str, caller: Caller) -> Any:
    def function(*args: Any, **kwargs: Any) -> Any:
        return caller.call(name, args, kwargs)

    schemas = _core.find_schemas(name)
    function.__name__ = function.__qualname__ = name.partition("::")[2].partition(".")[0]
    function.__doc__ = find_op(name).__doc__
    if len(schemas) == 1:
        with contextlib.suppress(ValueError):  # an argument's name may be a keyword of Python's
            vars(function)["__signature__"] = _signature_of(schemas[0])
    return function


def expose(op: Operator | str) -> Callable[..., Any]:
    """Returns a function that calls `"ns::name"` on JAX's arrays, with its arguments, defaults and overloads.

    Each overload is also an attribute of the function. It works under `jit`, `vmap`, `scan`, `grad` and `jax.export`.
    Arguments that are not tensors are static. Shapes come from the shape rule, or else the Meta or composite kernel,
    and gradients from Keyway's derivative or composite kernel. After changing any of those, expose it again.

    An operator that writes returns the new values, and changes no array: first the schema's results, and then each
    written argument that is not among them. A number that it returns is a 0-d array.

    An overload that JAX cannot serve, such as one that returns a string, is a `RegistrationError`.
    """
    name, caller = exact_name_of(op), Caller()
    schemas = _core.find_schemas(name)
    for schema in schemas:
        check_types(schema)
    function: Callable[..., Any] = _function_for(name, caller)
    for schema in schemas:
        base, _, overload = schema.full_name.partition(".")
        setattr(function, overload or "default", _function_for(f"{base}.{overload or 'default'}", caller))
    return function


_register_handlers()
keep_effects_in_loops()
