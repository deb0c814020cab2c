"""`python -m heeler` is the heeler command, with this interpreter for the workers."""

import os
import signal
import sys

from ._command import executable


def main() -> None:
    try:
        path = executable()
    except FileNotFoundError as error:
        sys.exit(f"heeler: {error}")
    os.environ.setdefault("PYTHON_EXEC", sys.executable)
    # Python ignores these, and the job would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(path, [path, *sys.argv[1:]])


if __name__ == "__main__":
    main()
