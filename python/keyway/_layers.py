"""Turning layers on and off, and looking into calls."""

from __future__ import annotations

from . import _core, _registry
from ._core import CheckResult, Difference, Guard, Operator, TraceEvent, TypeSet
from ._library import Library, tolerance_from
from ._ops import find_op


def include(*layers: TypeSet | str) -> Guard:
    """For a `with` statement: the calls inside it go through these layers, given as objects or by name.

    A guard belongs to its context, as a context variable does: another thread or asyncio task does not see it, unless
    that inherited the context. It stops applying everywhere once it ends, in whatever order guards end.
    """
    return Guard(TypeSet(*layers), TypeSet())


def exclude(*layers: TypeSet | str) -> Guard:
    """As `include`, but the calls skip these layers, even where a tensor carries one or it has been included."""
    return Guard(TypeSet(), TypeSet(*layers))


def explain(op: Operator | str, /, *args: object, **kwargs: object) -> str:
    """Says which kernels a call would run, and why, without running them."""
    return (find_op(op) if isinstance(op, str) else op).explain(*args, **kwargs)


def check(device: object = "cpu", only: str = "", *, large: bool = False) -> CheckResult:
    """Runs the conformance check, as `keyway check` does, on Python's operators too.

    `only` selects operators or one case, with `*` as a wildcard. It is an error if it selects no case. `large` adds the
    cases past 4 GiB. Failed cases are in the result, and are not raised.
    """
    return _core.check(device, only, large)


class Trace:
    """Records the calls that are made inside one `with` statement. It can be read during that and afterwards.

    As with `include`, those are the calls of its own context, and not of another asyncio task.
    Calls past `max_events` are only counted in the summary.
    """

    def __init__(self, max_events: int = 100_000) -> None:
        self._max_events = max_events
        self._guard = include("Trace")
        self._recorder: _core.Recorder | None = None

    def __enter__(self) -> Trace:
        recorder = _core.Recorder(self._max_events)
        self._guard.__enter__()
        recorder.listen_to(self._guard)
        self._recorder = recorder
        return self

    def __exit__(self, *exception: object) -> None:
        self._guard.__exit__()
        self._recorded().stop()

    def _recorded(self) -> _core.Recorder:
        if self._recorder is None:
            raise RuntimeError("A Trace records nothing until its `with` statement begins.")
        return self._recorder

    def events(self) -> list[TraceEvent]:
        """The calls that have ended, in the order in which they began."""
        return self._recorded().events()

    def summary(self) -> str:
        """A table with a row for each operator and backend, the slowest first. It waits for the devices' work."""
        return self._recorded().summary()

    def chrome_json(self) -> str:
        """The events in Chrome's trace format, which Perfetto opens. It waits for the devices' work."""
        return self._recorded().chrome_json()


class Compare:
    """Runs each of a device's calls inside one `with` statement on the CPU too, and records those that differ.

    The CPU gets the device's own arguments, so one wrong kernel does not make later ones differ. `ulps`, `rtol` and
    `atol` replace each dtype's default tolerance. It can be read during the statement and afterwards.
    """

    def __init__(self, *, ulps: float | None = None, rtol: float | None = None, atol: float | None = None) -> None:
        self._tolerance = tolerance_from(ulps, rtol, atol)
        self._comparer: _core.Comparer | None = None

    def __enter__(self) -> Compare:
        if self._comparer is not None:
            raise RuntimeError("This Compare has been used. Make another.")
        self._comparer = _core.Comparer(self._tolerance)
        self._guard = include("Compare")
        self._guard.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._guard.__exit__()
        self._compared().stop()

    def _compared(self) -> _core.Comparer:
        if self._comparer is None:
            raise RuntimeError("A Compare compares nothing until its `with` statement begins.")
        return self._comparer

    def calls(self) -> int:
        """The number of calls that have been compared."""
        return self._compared().calls()

    def differences(self) -> list[Difference]:
        """The calls that differed, the first one first."""
        return self._compared().differences()

    def report(self) -> str:
        """The first difference of each kernel, and how often that kernel differed, as text for people."""
        return self._compared().report()

    def add_samples(self, library: Library) -> list[str]:
        """Gives `check` some of the compared calls as samples, until `library` is closed, and returns their operators.

        Each operator gets its first call that differed, and its first three whose arguments are not alike. Built-in
        operators, and those that have samples, are left out.
        """
        added: list[str] = []
        part = f"samples {id(self)} {self.calls()}"
        _registry.register(
            library, (library.name, ""), {part: lambda to: added.extend(self._compared().add_samples(to))}
        )
        return added
