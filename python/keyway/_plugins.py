"""Loading plugins."""

from __future__ import annotations

import os
import sys

from . import _core
from ._core import Plugin


def load_plugin(path: str | os.PathLike[str]) -> Plugin:
    """Loads a plugin from a file, or one that was installed with Keyway from its bare name, such as `"opencl"`.

    It is all or nothing: a failure lists every problem, and changes nothing. Loading one twice does no harm.
    A plugin is native code, and runs with all the rights of the process.
    """
    file = os.fsencode(path)
    if b"\0" in file:
        raise ValueError("A path cannot hold a null byte.")
    return _core.load_plugin(file)


def list_plugins() -> list[Plugin]:
    """Those that are loaded, in the order of loading."""
    return _core.list_plugins()


def load_installed_plugins() -> None:
    """What `import keyway` does: Keyway's own plugins, and then those in KEYWAY_PLUGIN_PATH."""
    for failure in _core.load_default_plugins():
        import warnings

        warnings.warn(str(failure), RuntimeWarning, stacklevel=2)


def installed_backends() -> dict[str, str]:
    """The module that loads each backend which a package has installed, by its device's name in lower case."""
    from importlib.metadata import entry_points

    return {each.name.lower(): each.module for each in entry_points(group="keyway.backends")}


def load_backend(device: str) -> bool:
    """Loads the installed backend of a device such as `"mychip:0"`, if there is one. Returns whether that was new."""
    from importlib import import_module

    module = installed_backends().get(device.partition(":")[0].lower())
    if module is None or module in sys.modules:
        return False
    import_module(module)
    return True


def prefix() -> str:
    """The folder with Keyway's `bin`, `include` and `lib`. Give it to CMake as `CMAKE_PREFIX_PATH`."""
    return os.path.dirname(os.path.abspath(_core.__file__))
