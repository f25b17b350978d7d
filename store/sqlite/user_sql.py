"""A user's own SQL, on a SQLite connection that can do nothing but read."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from turnlog.events.errors import InputError
from turnlog.store.database import ONLY_READING

Connect = Callable[[], AbstractContextManager[sqlite3.Connection]]  # with `query_only` on

_REFUSED = {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT}
# With an argument, any other pragma sets something.
_DESCRIBING = {
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo"),
    *("integrity_check", "quick_check"),
}
_BARE_ACTIONS = {"incremental_vacuum", "optimize", "shrink_memory", "wal_checkpoint"}


def run(connect: Connect, sql: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    rows = _names_then_rows(connect, sql)
    return list(next(rows)), rows


def _names_then_rows(connect: Connect, sql: str) -> Iterator[tuple[Any, ...]]:
    try:
        with connect() as connection:
            connection.set_authorizer(_authorize)
            # Python handles a signal only while it runs. If that raises, SQLite stops.
            connection.set_progress_handler(lambda: None, 100_000)
            cursor = connection.execute(sql)
            if cursor.description is None:
                raise InputError(ONLY_READING)
            yield tuple(column[0] for column in cursor.description)
            yield from iter(cursor.fetchone, None)
    except (sqlite3.Error, ValueError) as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        if code in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY):
            raise InputError(ONLY_READING) from None
        raise InputError(f"the query failed: {error}") from None


def _authorize(action: int, name: str | None, argument: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        pragma = (name or "").lower()
        allowed = pragma in _DESCRIBING or (argument is None and pragma not in _BARE_ACTIONS)
    else:
        allowed = action not in _REFUSED  # VACUUM attaches too; `query_only` stops the writes
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
