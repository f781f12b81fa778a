"""The `keyway` command, which is a native program inside the package."""

import os
import signal
import sys

from ._plugins import installed_backends, list_plugins, load_backend, prefix


def main() -> None:
    """Replaces this process with the command."""
    words, loaded = sys.argv[1:], len(list_plugins())
    # A backend that a package has installed is loaded for a command that names its device, or lists them all.
    named = {word.removeprefix("--device=").partition(":")[0].lower() for word in words}
    for device in installed_backends():
        if named & {device, "devices"}:
            load_backend(device)
    plugins = [f"--plugin={plugin.path}" for plugin in list_plugins()[loaded:]]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    os.execv(os.path.join(prefix(), "bin", "keyway"), ["keyway", *plugins, *words])


if __name__ == "__main__":
    main()
