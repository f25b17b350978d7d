"""Connecting to PostgreSQL: its URL, and a connection that opens itself again after it was lost."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.errors import DeadlockDetected, LockNotAvailable

from turnlog.events.errors import InputError, StoreError
from turnlog.store.database import ConflictError
from turnlog.store.postgres.dialect import ADAPTERS, numbered

BUSY_SECONDS = 60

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

_SETTINGS = {
    "lock_timeout": f"{BUSY_SECONDS}s",
    "idle_session_timeout": "0",  # an owner is idle for as long as its tool runs
    "jit": "off",  # compiling takes longer than these queries do
    "extra_float_digits": "1",
    # The server frees the locks of a machine that has vanished within half a minute.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_SET_UP = "; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items())


class Url:
    """A PostgreSQL URL, read so that no part of its password can reach a message."""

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


class LockTimeoutError(StoreError):
    """Another connection held a lock for too long."""


_FAULTS: dict[type, type[StoreError]] = {
    DeadlockDetected: ConflictError,
    LockNotAvailable: LockTimeoutError,
}


def describe(error: Exception) -> str:
    """Its first line: the others quote statements and rows."""
    line = str(error).strip().partition("\n")[0]
    return " ".join(line.rpartition("failed: ")[2].removeprefix("FATAL:").split())


def open_connection(url: Url, *, read_only: bool) -> psycopg.Connection[Any]:
    try:
        connection = psycopg.connect(
            make_conninfo(**url.settings),
            autocommit=True,
            context=ADAPTERS,
            cursor_factory=psycopg.RawCursor,
        )
        connection.execute(_SET_UP + "; SET default_transaction_read_only = on" * read_only)
    except (psycopg.Error, UnicodeError) as error:
        raise StoreError(f"cannot connect to {url.name}: {describe(error)}") from None
    return connection


class Connection:
    def __init__(self, url: Url, *, read_only: bool, on_reopen: Callable[[], None]) -> None:
        self._url, self._read_only, self._on_reopen = url, read_only, on_reopen
        self.raw = open_connection(url, read_only=read_only)
        self._cursor = self.raw.cursor()
        self.pinned = False  # by a transaction, which would not survive reopening

    def run(
        self, sql: str, params: Sequence[Any], verb: str, *, repeatable: bool
    ) -> psycopg.Cursor[Any]:
        """A connection is found to be lost only by using it, so a `repeatable` gets two tries."""
        try:
            if not self.raw.broken:
                try:
                    return self._cursor.execute(numbered(sql), params or None)
                except psycopg.Error:
                    if not (self.raw.broken and repeatable) or self.pinned:
                        raise
            if not self.pinned:
                self._reopen()
            return self._cursor.execute(numbered(sql), params or None)
        except psycopg.Error as error:
            kind = _FAULTS.get(type(error), StoreError)
            raise kind(f"cannot {verb} {self._url.name}: {describe(error)}") from None

    def _reopen(self) -> None:
        lost, self.raw = self.raw, open_connection(self._url, read_only=self._read_only)
        lost.close()
        self._cursor = self.raw.cursor()
        self._on_reopen()
