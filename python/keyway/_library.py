"""Library, through which Python defines operators, kernels, derivatives and layers."""

from __future__ import annotations

from . import _core, _registry
from ._core import Backward, Operator, TypeSet
from ._errors import NotFoundError, RegistrationError
from ._ops import check_aten_name, find_op, name_of, with_overload
from ._plugins import load_backend

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, TypeVar, overload

    from ._registry import Step

    Function = Callable[..., Any]
    F = TypeVar("F", bound=Function)
    D = TypeVar("D", bound=Callable[[Backward], object])
    S = TypeVar("S", bound=Callable[[], Iterable[Sequence[object]]])


def _names(names: Iterable[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _id_name(name: TypeSet | str) -> str:
    """That of one backend or layer, as Keyway spells it."""
    known = _core.type_names()
    found = [each for each in known if (each.lower() == name.lower() if isinstance(name, str) else each in name)]
    if isinstance(name, str) and name in found:
        return name
    if not found and isinstance(name, str) and load_backend(name):
        return _id_name(name)
    if len(found) != 1:
        raise NotFoundError(f"{name!r} is not one backend or layer. There are: {', '.join(known)}.")
    return found[0]


def tolerance_from(ulps: float | None, rtol: float | None, atol: float | None) -> _core.Tolerance | None:
    """None, for each dtype's default, if none of them is given."""
    return None if ulps is None and rtol is None and atol is None else _core.Tolerance(ulps or 0, rtol or 0, atol)


class Library:
    """Registers operators, kernels, derivatives, samples and layers.

    `name` is the namespace of its operators, unless one has its own `ns::`. Where a method takes an operator, it takes
    the object or its name, and that means one overload.

    Registrations last until `close`, or the end of a `with` statement; dropping the object does not undo them.
    Registering the same thing again, through any Library of the same name, replaces it. If that fails, the old one
    stays. An operator that gets another schema loses the kernels, derivative and samples that it had from that name.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        """The namespace of its operators."""

    def __enter__(self) -> Library:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Removes what this object registered, apart from what has been replaced since."""
        _registry.remove(self)

    def _qualified(self, text: str) -> str:
        return text if "::" in text.partition("(")[0] else f"{self.name}::{text.lstrip()}"

    def _overload(self, op: Operator | str) -> str:
        """Another library's operator may be defined later. One of this namespace must be there, so a slip shows."""
        name = self._qualified(name_of(op)).removesuffix(".default")
        defined = _core.overload_names(name)
        if name.startswith("aten::"):
            check_aten_name(with_overload(name))
        elif name not in defined:
            if overloads := [each for each in defined if each.startswith(f"{name}.")]:
                raise RegistrationError(f"{name} has overloads, so name one: {', '.join(overloads)}.")
            if name.startswith(f"{self.name}::"):
                find_op(name)
        return name

    def _kernel(self, op: str, backend: TypeSet | str | None, function: Function, rank: int) -> dict[str, Step]:
        key = None if backend is None else _id_name(backend)
        return {_registry.kernel_part(key, rank): _registry.KernelStep(op, key, function, rank)}

    def _define(
        self, schema: _core.Schema, mixed_devices: bool, shapes: str | None, pure: bool, kernels: dict[str, Step]
    ) -> Operator:
        name, text = schema.full_name, str(schema)
        same = name in _core.overload_names(name) and text in find_op(name).schemas
        # A new definition replaces the old one's rule and purity even if it has none, since they may no longer hold.
        steps: dict[str, Step] = {
            "definition": lambda to: to.define(text, mixed_devices),
            "shapes": lambda to: None if shapes is None else to.shapes(name, shapes),
            "purity": lambda to: None if pure else to.impure(name),
        }
        _registry.register(self, (self.name, name), steps | kernels, replaces_all=not same)
        return find_op(name)

    def define(
        self, schema: str, *, mixed_devices: bool = False, shapes: str | None = None, pure: bool = True
    ) -> Operator:
        """Defines an operator from its schema, such as `"scale(Tensor x, float by=2.0) -> Tensor"`, with no kernel.

        With `mixed_devices`, its arguments may be on different devices. `shapes` is its shape rule, as in
        `Library.shapes`. Turn off `pure` if it is random, keeps state, or is called for its effect.
        """
        return self._define(_core.parse_schema(self._qualified(schema)), mixed_devices, shapes, pure, {})

    if TYPE_CHECKING:

        @overload
        def op(self, function: Function, /) -> Operator: ...
        @overload
        def op(
            self,
            schema: str | None = None,
            /,
            *,
            backend: str | None = None,
            mutates: Iterable[str] | str = (),
            shapes: str | None = None,
            pure: bool = True,
        ) -> Callable[[Function], Operator]: ...

    def op(
        self,
        given: Function | str | None = None,
        /,
        *,
        backend: str | None = None,
        mutates: Iterable[str] | str = (),
        shapes: str | None = None,
        pure: bool = True,
    ) -> Operator | Callable[[Function], Operator]:
        """A decorator that makes a function an operator, and its kernel. The function's name then means the operator.

        The schema comes from the function's name and annotations, where `mutates` names the parameters that it writes.
        Or give another name, as in `@lib.op("scale.by_number")`, or a whole schema.

        With `backend`, such as `"CPU"`, the function is that backend's kernel, and may read its tensors' memory.
        Without, it is the composite kernel: it serves every backend, and gets a derivative and a Meta kernel for free,
        so it should only call operators.

        `shapes` and `pure` are as in `define`.
        """

        def decorate(function: Function) -> Operator:
            text = self._qualified(given if isinstance(given, str) else function.__name__)
            if "(" not in text:
                from ._annotations import schema_of

                text = schema_of(function, text, _names(mutates))
            elif mutates:
                raise RegistrationError("A schema marks what it writes itself, as in `Tensor(a!) out`.")
            schema = _core.parse_schema(text)
            return self._define(schema, False, shapes, pure, self._kernel(schema.full_name, backend, function, 0))

        return decorate(given) if callable(given) else decorate

    def impl(self, op: Operator | str, backend: TypeSet | str | None = None, *, rank: int = 0) -> Callable[[F], F]:
        """A decorator that makes a function the operator's kernel for a backend, or with none its composite kernel.

        The function gets every argument, with tensors as `Tensor` and keyword-only ones by keyword. It returns None,
        the result, or a tuple of the results, in which any array can stand for a tensor. It may run on any thread.
        Of several kernels for one backend, the highest `rank` runs. A kernel for a layer is called as in `layer`.
        """

        def decorate(function: F) -> F:
            name = self._overload(op)
            _registry.register(self, (self.name, name), self._kernel(name, backend, function, rank))
            return function

        return decorate

    def shapes(self, op: Operator | str, rule: str) -> None:
        """Gives the operator a shape rule, such as `"x[..., d], w[d] -> x[..., d]"`, which is also its Meta kernel.

        A rule that does not parse or does not fit the schema is an error that gives the column.
        """
        name = self._overload(op)
        _registry.register(self, (self.name, name), {"shapes": lambda to: to.shapes(name, rule)})

    def meta(self, op: Operator | str) -> Callable[[F], F]:
        """A decorator for the operator's Meta kernel, for shapes that a rule cannot say.

        It checks the arguments and describes the results. Its tensors have shapes and dtypes but no values. Make
        results with `core::empty_like`, or with `core::empty` and an argument's `options`.
        """
        return self.impl(op, "Meta")

    def derivative(
        self, op: Operator | str, *, reads: Iterable[str] | str | None = None, constant: Iterable[str] | str = ()
    ) -> Callable[[D], D]:
        """A decorator for the operator's derivative, a function of a `Backward`.

        It returns a tuple with a gradient for each argument, or None where none is wanted. Nones at the end may be left
        out, and one gradient needs no tuple. Keyway sums each to its argument's shape, and converts it to its dtype.

        `reads` names the tensors whose values it needs, with `"result"` for the results. Only those are then kept
        alive, and asking for another is an error. `constant` names the arguments that have no gradient.
        """
        declared = (None if reads is None else _names(reads), _names(constant))

        def decorate(function: D) -> D:
            name = self._overload(op)
            step: Step = lambda to: to.derivative(name, function, *declared)  # noqa: E731
            _registry.register(self, (self.name, name), {"derivative": step})
            return function

        return decorate

    def samples(
        self,
        op: Operator | str,
        *,
        reference: Function | None = None,
        ulps: float | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        outputs: Iterable[str] | str | None = None,
        any_strides: bool = True,
        exact_derivative: bool = True,
    ) -> Callable[[S], S]:
        """A decorator for a function that gives `check` some calls to try: a tuple of arguments for each, on the CPU.

        `reference` is called as a CPU kernel is, and every kernel is compared with it. Without one, the lowest CPU
        kernel serves. `ulps`, `rtol` and `atol` replace each dtype's default tolerance. `outputs` names the written
        arguments that the operator overwrites without reading. Turn off `any_strides` if results depend on the
        arguments' strides, and `exact_derivative` if the derivative is not meant to match finite differences.
        """
        tolerance = tolerance_from(ulps, rtol, atol)
        written = None if outputs is None else _names(outputs)

        def decorate(make: S) -> S:
            name = self._overload(op)

            def step(to: _core.Registration) -> None:
                to.samples(name, make, reference, tolerance, written, any_strides, exact_derivative)

            _registry.register(self, (self.name, name), {"samples": step})
            return make

        return decorate

    def layer(
        self, name: str, *, above: Iterable[str] | str = (), below: Iterable[str] | str = ()
    ) -> Callable[[Function], TypeSet]:
        """A decorator that makes a function a layer. The function's name then means the layer, for `include`.

        It is called as `function(op, below, *args)` for every operator, with all the arguments by position, and passes
        the call on with `op.redispatch(below, *args)`. It also sees the calls that kernels make, and its own.

        `above` and `below` name the layers that it runs before and after. A name keeps its order, and one of the
        process's 64 ids, until the process ends. If a plugin has a layer of that name, this function takes its place.
        """
        order = (_names(above), _names(below))

        def decorate(function: Function) -> TypeSet:
            _registry.register(self, (self.name, name), {"layer": lambda to: to.layer(name, *order, function)})
            return TypeSet(name)

        return decorate

    def fallthrough(self, op: Operator | str, layer: TypeSet | str) -> None:
        """Makes one operator skip a layer."""
        name, skipped = self._overload(op), _id_name(layer)
        part = _registry.kernel_part(skipped, 0)
        _registry.register(self, (self.name, name), {part: lambda to: to.fallthrough(name, skipped)})
