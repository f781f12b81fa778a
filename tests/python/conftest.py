import os
import subprocess
import sys
import textwrap
from pathlib import Path

import keyway as kw
import pytest

BUILD = Path(os.environ["KEYWAY_BUILD"])


@pytest.fixture
def lib():
    with kw.Library("t") as library:
        yield library


@pytest.fixture
def plugin_path():
    return lambda name: next(BUILD.rglob(f"lib{name}.so"))


@pytest.fixture
def plugins(plugin_path):
    """The example plugins."""
    return [kw.load_plugin(plugin_path(name)) for name in ("myop", "llm", "vision")]


@pytest.fixture
def helper(plugin_path):
    kw.load_plugin(plugin_path("for_python"))
    return kw.ops.helper


@pytest.fixture
def run_python(plugin_path):
    """Runs a script in a process of its own, which must end cleanly and quietly, and gives what it printed."""

    def run(script, **variables):
        environment = os.environ | {"HELPER": str(plugin_path("for_python"))} | variables
        command = [sys.executable, "-B", "-c", textwrap.dedent(script)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
