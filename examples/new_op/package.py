"""Installed as myop/__init__.py. Importing it loads the plugin."""

from pathlib import Path

import keyway

plugin = keyway.load_plugin(Path(__file__).with_name("libmyop.so"))
ops = getattr(keyway.ops, "myop")  # noqa: B009, since the name may be one of Python's keywords
