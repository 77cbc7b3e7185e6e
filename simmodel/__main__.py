"""The entry point of the `simmodel` command and of `python -m simmodel`."""

import signal
import sys


def main() -> None:
    try:
        from . import cli

        cli.main()
    except KeyboardInterrupt:  # before the commands have loaded, or after one has ended
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
