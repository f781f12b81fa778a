"""Chooses how to work out the shapes of one call, and runs Python kernels on stand-ins."""

import contextvars
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _core, _registry
from .._core import Tensor, TensorOptions
from .._errors import Error, NoKernelError, from_code
from .._layers import include
from .._ops import find_op, ops
from ._builtins import BUILTINS, broadcast, check_equal
from ._sizes import Sizes, StandIn

# While a kernel runs on stand-ins, this says how to treat their sizes, and the kernel's calls come back to this module.
_diverted: contextvars.ContextVar[Sizes | None] = contextvars.ContextVar("keyway.diverted", default=None)


def _map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = [_map_leaves(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {key: _map_leaves(change, item) for key, item in value.items()}
    return change(value)


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    _map_leaves(found.append, value)
    return found


def _is_array(value: object) -> bool:
    return type(value) is StandIn or _core.is_array(value)


def _is_symbolic(value: object) -> bool:
    """Whether it is a symbolic number. NumPy's scalars, which have an `itemsize`, are plain ones."""
    if _is_array(value) or isinstance(value, numbers.Number | type) or hasattr(value, "itemsize"):
        return False
    return hasattr(value, "__floordiv__") or hasattr(value, "__sym_ite__")  # the second is PyTorch's symbolic bool


def _as_stand_in(value: Any) -> Any:
    return StandIn(value.shape, value.dtype) if _is_array(value) and type(value) is not StandIn else value


def _on_meta(shape: Sequence[int], dtype: object) -> Tensor:
    tensor: Tensor = ops.core.empty(shape, TensorOptions(dtype, "meta"))
    return tensor


def _with_diversion(sizes: Sizes | None, body: Callable[[], Any]) -> Any:
    token = _diverted.set(sizes)
    try:
        return _core.with_diverter(_divert, body)
    finally:
        _diverted.reset(token)


def _needs_diverting(leaf: object) -> bool:
    """A tensor that a kernel makes with a stand-in's `options` is a stand-in too, so that it can be resized."""
    is_on_meta = isinstance(leaf, TensorOptions) and leaf.device is not None and leaf.device.type == "meta"
    return is_on_meta or type(leaf) is StandIn or _is_symbolic(leaf)


def _divert(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Sees each call of an operator while any kernel runs on stand-ins. A call with nothing symbolic runs as usual."""
    sizes = _diverted.get()
    leaves = [] if sizes is None else _leaves((args, kwargs))
    if sizes is None or not any(map(_needs_diverting, leaves)):
        return NotImplemented
    stand_ins = {id(leaf): _as_stand_in(leaf) for leaf in leaves}
    given, named = _map_leaves(lambda leaf: stand_ins[id(leaf)], (args, kwargs))
    results = infer_call(name, given, named, sizes)
    for leaf in leaves:
        if _is_array(leaf) and type(leaf) is not StandIn and stand_ins[id(leaf)].shape != tuple(leaf.shape):
            raise NoKernelError(f"{name} would resize a real tensor. Make that with an argument's `options`.")
    return results


def infer_call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], sizes: Sizes) -> Any:
    """Implements `infer`."""
    return _with_diversion(None, lambda: _Call(name, args, kwargs, sizes).results())


def bind(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], sizes: Sizes) -> tuple[str, list[Any]]:
    """Chooses an overload as `infer` does. Returns its name, and a value for each of its arguments."""
    return _Call(name, args, kwargs, sizes).bound


class _Call:
    """A call whose overload has been chosen."""

    def __init__(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], sizes: Sizes) -> None:
        def example(leaf: Any) -> Any:
            if type(leaf) is StandIn:
                return _on_meta([1] * leaf.ndim, leaf.dtype)
            return sizes.example(leaf) if _is_symbolic(leaf) else leaf

        self._sizes = sizes
        given, named = _map_leaves(_as_stand_in, (tuple(args), dict(kwargs)))
        # The examples have the arguments' dtypes and numbers of dimensions, and have been converted as in a call.
        bound_call = _core.bind_on_meta(name, *_map_leaves(example, (given, named)))
        self._name, converted, self._examples, self._kernel_kind, self._kernel_rank = bound_call
        self._overload = self._name if "." in self._name else f"{self._name}.default"
        (self._schema,) = _core.find_schemas(self._overload)
        originals = [*given, *(named.get(declared.name) for declared in self._schema.arguments[len(given) :])]
        self._args = list(map(self._restored, self._examples, originals))
        self.bound = (self._name, list(map(self._restored, converted, originals)))

    def _restored(self, bound: Any, given: Any) -> Any:
        """A converted example, with the stand-ins and symbolic numbers of the given argument back in their places."""
        if isinstance(bound, dict):
            return {key: self._restored(item, given[key]) for key, item in bound.items()} if given else bound
        if isinstance(bound, list | tuple):
            items = given if isinstance(given, list | tuple) else [given] * len(bound)  # one int may stand for a list
            return type(bound)(map(self._restored, bound, items))
        return given if type(given) is StandIn or _is_symbolic(given) else bound

    def _call(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        pairs = list(zip(self._schema.arguments, args, strict=True))
        named = {declared.name: value for declared, value in pairs if declared.keyword_only}
        return function(*[value for declared, value in pairs if not declared.keyword_only], **named)

    def _named(self, rule: Callable[[], Any]) -> Any:
        """Runs code whose errors do not name the operator."""
        try:
            return rule()
        except Error as error:
            raise from_code(error.code, f"{self._name}: {error}") from None

    def results(self) -> Any:
        """What the call would return."""
        if _core.rule_text(self._name) is not None:
            return self._by_rule()
        if _core.is_elementwise(self._name):
            dtype = self._call(find_op(self._overload), self._examples).dtype
            shapes = [each.shape for each in self._args if type(each) is StandIn]
            return StandIn(self._named(lambda: broadcast(self._sizes, shapes)), dtype)
        if (functional := _core.functional_form_of(self._name)) is not None:
            return self._as_form_of(functional)
        if self._name.startswith("core::") and (builtin := BUILTINS.get(self._name.removeprefix("core::"))):
            return self._named(lambda: builtin(self._sizes, *self._args))
        return self._by_kernel()

    def _by_rule(self) -> Any:
        written = {
            each.type.removesuffix("?"): value
            for each, value in zip(self._schema.arguments, self._args, strict=True)
            if each.writes
        }
        found = _core.apply_rule(self._name, self._args, self._sizes)
        results = []
        for declared, (dtype, shape) in zip(self._schema.results, found, strict=True):
            result = shape[0] if dtype is None else StandIn(shape, dtype)
            if declared.writes:
                result = written[declared.type]
                result.shape = tuple(shape)  # which differs only if the rule has a `?` there
            results.append(result)
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def _as_form_of(self, functional: str) -> Any:
        """The out or in-place form of a structured operator returns the tensors that it writes."""
        overload = functional if "." in functional else f"{functional}.default"
        count = len(_core.find_schemas(overload)[0].arguments)
        pairs = list(zip(self._schema.arguments, self._args, strict=True))
        named = {declared.name: value for declared, value in pairs[:count]}
        results = _leaves(_Call(overload, (), named, self._sizes).results())
        outs = [value for declared, value in pairs if declared.writes]
        for out, result in zip(outs, results, strict=True):
            if len(pairs) > count and any(isinstance(size, int) and size == 0 for size in out.shape):
                out.shape = result.shape  # an `out` with no elements is resized
            check_equal(self._sizes, out.shape, result.shape, f"{self._name}: {result} cannot be written to {out}.")
        return tuple(outs) if len(outs) > 1 else outs[0]

    def _by_kernel(self) -> Any:
        kind, rank = self._kernel_kind, self._kernel_rank
        key = "Meta" if kind == "kernel" else None
        function = _registry.find_kernel(self._name, key, rank) if kind in ("kernel", "composite") else None
        sizes = _leaves(_map_leaves(lambda leaf: leaf.shape if type(leaf) is StandIn else leaf, self._args))
        is_symbolic = any(map(_is_symbolic, sizes))
        if function is not None:
            try:
                returned = _with_diversion(self._sizes, lambda: self._call(function, self._args))
            except AttributeError:  # it may need what only a real tensor has, such as strides
                if is_symbolic:
                    raise
                return self._without_numbers(self._on_plain_sizes())
            returned = _map_leaves(_as_stand_in, tuple(returned) if len(self._schema.results) > 1 else returned)
            return returned if kind == "composite" else self._without_numbers(returned)
        if kind == "nothing" and not self._schema.results:
            return None
        if kind == "nothing" or is_symbolic:
            raise NoKernelError(
                f"{self._name} has no shape rule, and no Meta or composite kernel"
                f"{'' if kind == 'nothing' else ' that is written in Python, as symbolic sizes need'}. Give it a rule."
            )
        return self._without_numbers(self._on_plain_sizes())

    def _without_numbers(self, returned: Any) -> Any:
        """A Meta kernel must return something for a number that depends on values, so none is trusted."""

        def unknown(declared: _core.Argument, value: Any) -> Any:
            def replaced(leaf: Any) -> Any:
                if leaf is None or type(leaf) is StandIn:
                    return leaf
                return self._sizes.unknown_number(declared.type.partition("[")[0].removesuffix("?"), None)

            return _map_leaves(replaced, value)

        declared = self._schema.results
        return (
            unknown(declared[0], returned)
            if len(declared) == 1
            else returned and tuple(map(unknown, declared, returned))
        )

    def _on_plain_sizes(self) -> Any:
        """Makes a real call on Meta. A stand-in whose tensor it resizes or returns is treated in the same way."""
        tensors = {
            id(each): (each, _on_meta(each.shape, each.dtype)) for each in _leaves(self._args) if type(each) is StandIn
        }
        args = _map_leaves(lambda leaf: tensors[id(leaf)][1] if type(leaf) is StandIn else leaf, self._args)
        with include("Meta"):
            returned = self._call(find_op(self._overload), args)
        originals = {id(tensor): stand_in for stand_in, tensor in tensors.values()}
        for stand_in, tensor in tensors.values():
            stand_in.shape = tensor.shape
        return _map_leaves(lambda leaf: originals[id(leaf)] if id(leaf) in originals else _as_stand_in(leaf), returned)
