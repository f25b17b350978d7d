"""A program that says its process id, which the MCP SDK keeps to itself, and becomes the server.

A shell could do that, but would drop variables whose names it does not like.
"""

import os
import signal
import sys

ID_BYTES = 12  # the start of standard error


def _main(locale: str, command: str, *arguments: str) -> None:
    os.write(2, str(os.getpid()).ljust(ID_BYTES).encode())
    # Undoes what Python changed as it started.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.pop("LC_CTYPE", None)
    if locale:
        os.environ["LC_CTYPE"] = locale
    try:
        os.execvp(command, [command, *arguments])
    except OSError as error:
        sys.exit(f"{command}: {error.strerror}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
