"""The environment that a tool's child process inherits."""

import os
import re

# Names to withhold beyond those that look secret. Planning the routes adds each --key-env.
HIDDEN_VARIABLES: set[str] = set()

_LOOKS_SECRET = re.compile(
    r"^TURNLOG_|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|_PAT$|_HEADERS$"
    r"|(?<!^GIT_CONFIG_)(KEY|TOKEN)S?(_|\d|$)",  # git refuses to start without its own KEY_n
    re.IGNORECASE,
)


def child_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in HIDDEN_VARIABLES and not _LOOKS_SECRET.search(name)
    }
