"""Installed as mychip/__init__.py. Keyway imports it when the device is first named, which loads the plugin."""

from pathlib import Path

import keyway

plugin = keyway.load_plugin(Path(__file__).with_name("libmychip.so"))
