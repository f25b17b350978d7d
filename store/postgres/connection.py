"""One connection to PostgreSQL, which opens itself again after it was lost."""

from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.errors import DeadlockDetected, LockNotAvailable

from turnlog.events.errors import StoreError
from turnlog.store.database import ConflictError
from turnlog.store.postgres.dialect import ADAPTERS, numbered
from turnlog.store.postgres.url import Url

BUSY_SECONDS = 60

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
