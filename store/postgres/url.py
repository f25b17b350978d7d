"""A PostgreSQL URL, read so that no part of its password can reach a message."""

import re

import psycopg
from psycopg.conninfo import conninfo_to_dict

from turnlog.events.errors import InputError

# A server that has vanished is noticed within half a minute.
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "fallback_application_name": "turnlog",
}
# With an @ anywhere else, libpq would take the end of a password for a host or a database.
_SHAPE = re.compile(r"postgres(?:ql)?://((?:[^@/]*@)?[^@]*)", re.IGNORECASE)
_PASSWORD = re.compile(r"(?://[^:@/]*:(?=[^/]*@)|[?&]password=)([^@&]*)")
_MALFORMED = (
    "the PostgreSQL URL is malformed: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
    " and percent-encode any @, /, %, & or space in a part of it (@ is %40)"
)


class Url:
    def __init__(self, text: str) -> None:
        given = _parse(text)
        self.settings = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        # As it is, and as it was typed.
        self.passwords: tuple[str, ...] = (given.get("password", ""), *_PASSWORD.findall(text))
        user = f"{given['user']}@" if "user" in given else ""
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}"


def _parse(text: str) -> dict[str, str]:
    shape = _SHAPE.fullmatch(text.strip())
    try:
        given = conninfo_to_dict(f"postgresql://{shape[1]}") if shape else None
    except (psycopg.Error, UnicodeError):  # whose message may quote the URL
        given = None
    # With its host left out, a URL has the password where the port should be.
    if given is None or not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
        raise InputError(_MALFORMED)
    return {key: str(value) for key, value in given.items()}
