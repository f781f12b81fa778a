"""Sphinx's settings. build.sh gathers the pages, and says where the Python package is."""

import importlib
import inspect
from collections.abc import Iterator
from typing import Any

import keyway
from sphinx.ext.autodoc.mock import mock

project = "Keyway"
release = keyway.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
default_role = "code"
autodoc_mock_imports = ["numpy", "jax", "torch"]
autodoc_member_order = "alphabetical"
autodoc_default_options = {"members": True}


def public_names(module: Any) -> Iterator[tuple[str, object]]:
    """Its functions and classes, with their methods and properties."""
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value) or (inspect.isclass(value) and value is not keyway.Operator):
            yield name, value
        for member, inner in vars(value).items() if inspect.isclass(value) else ():
            if not member.startswith("_") and hasattr(inner, "__get__"):
                yield f"{name}.{member}", inner


def has_description(name: str, value: object) -> bool:
    """nanobind begins each docstring with the signature, which does not count."""
    lines = (value.__doc__ or "").splitlines()
    return any(line and not line.startswith((f"{name.rpartition('.')[2]}(", "(self)")) for line in lines)


def setup(app: object) -> None:
    with mock(autodoc_mock_imports):
        vars(importlib.import_module("jax"))["__version_info__"] = (1,)
        modules = [importlib.import_module(name) for name in ("keyway", "keyway.testing", "keyway.torch", "keyway.jax")]
    if bare := [name for module in modules for name, value in public_names(module) if not has_description(name, value)]:
        raise SystemExit(f"These Python names have no docstring: {', '.join(bare)}")
