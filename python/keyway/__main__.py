"""The `keyway` command, which is a native program inside the package."""

import os
import signal
import sys

from . import prefix


def main() -> None:
    """Replaces this process with the command."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    os.execv(os.path.join(prefix(), "bin", "keyway"), ["keyway", *sys.argv[1:]])


if __name__ == "__main__":
    main()
