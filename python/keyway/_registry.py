"""What Python has registered, kept so that each thing can be replaced or removed alone."""

from __future__ import annotations

import _thread
import os
import sys

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # A library's name, an operator or layer, and which of that one's parts it is.
    Key = tuple[str, str, str]
    Step = Callable[[_core.Registration], None]

DEFINITION = "definition"

_lock = _thread.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class _Entry:
    def __init__(self, owner: object, library: str, step: Step) -> None:
        self.owner = owner
        self._step = step
        frame = sys._getframe()
        while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        self._origin = (library, frame.f_code.co_filename.encode(errors="replace").decode(), frame.f_lineno)

    def open(self) -> None:
        self._registration = _core.Registration(*self._origin)
        self._step(self._registration)

    def close(self) -> None:
        self._registration.close()


_entries: dict[Key, _Entry] = {}


def register(owner: object, steps: dict[Key, Step], *, replaces: Callable[[Key], bool] = lambda key: False) -> None:
    """Runs each step, in place of what had its key and of what `replaces` picks. If one fails, nothing has changed."""
    with _lock:
        old = {key: entry for key, entry in _entries.items() if key in steps or replaces(key)}
        new = {key: _Entry(owner, key[0], step) for key, step in steps.items()}
        for entry in reversed(old.values()):
            entry.close()
        opened = []
        try:
            for entry in new.values():
                entry.open()
                opened.append(entry)
        except BaseException:
            for entry in reversed(opened):
                entry.close()
            for entry in old.values():
                entry.open()
            raise
        for key in old:
            del _entries[key]
        _entries.update(new)


def remove(owner: object) -> None:
    """Undoes whatever of `owner`'s has not been replaced since."""
    with _lock:
        for key in reversed([key for key, entry in _entries.items() if entry.owner is owner]):
            _entries.pop(key).close()
