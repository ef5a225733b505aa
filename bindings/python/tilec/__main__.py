"""Starts the tilec command, which pip installs inside the package, beside the library."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    command = str(Path(__file__).with_name("tilec"))
    # Python ignores these signals, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command, [command, *sys.argv[1:]])
    except OSError as error:
        sys.exit(
            f"tilec: cannot start {command}: {error.strerror}; "
            "the command comes with a wheel, or with pip install of the repository's root"
        )


if __name__ == "__main__":
    main()
