"""Sphinx's settings. build.sh gathers the pages, and says where the Python package is."""

import inspect
from typing import Any

import keyway

project = "Keyway"
release = keyway.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
autodoc_mock_imports = ["torch"]
default_role = "code"
autodoc_member_order = "groupwise"
autodoc_default_options = {"members": True, "undoc-members": True}


def require_docstring(app: Any, what: str, name: str, value: object, options: object, lines: list[str]) -> None:
    """A constant, such as a dtype, has its type's."""
    if what != "module" and not any(lines) and (what != "data" or not inspect.getdoc(value)):
        raise ValueError(f"{name} has no docstring.")


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", require_docstring)
