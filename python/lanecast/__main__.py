"""The `lanecast` command."""

import signal
import sys

from ._native import run


def main() -> int:
    # The command removes its unfinished output on a signal, unless the program handles that itself.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run(["lanecast", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
