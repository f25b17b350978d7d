"""What the rest of the store asks of a database, and how a location picks one.

Queries are written once, in SQL that every database understands, with `?` for parameters.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

Location = str | os.PathLike[str]
Access = Literal["read", "write", "create"]
Release = Callable[[], None]


class Database(Protocol):
    """One blocking connection, used by one thread at a time. Its faults are StoreErrors."""

    name: str  # for messages, so it holds no password

    def query(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        """All the rows, as tuples."""

    def execute(self, sql: str, params: Sequence[Any] = ()) -> int:
        """How many rows changed."""

    def transaction(self, *, durable: bool = False) -> AbstractContextManager[None]:
        """A write. A durable one survives a power loss as well as a crash."""

    def snapshot(self) -> AbstractContextManager[None]:
        """Inside it, all queries see the same moment."""

    def try_lock(self, session: str) -> Release | None:
        """Makes the caller the session's owner, unless it has one, in any process."""

    def is_locked(self, session: str) -> bool: ...

    def reset_projections(self) -> None:
        """Makes the projection tables and the views anew, empty, inside a transaction."""

    def reclaim_space(self) -> bool:
        """Gives back the space of deleted rows and leaves none of their bytes behind.

        Not inside a transaction. False, after a short wait, if a reader kept it from finishing.
        """

    def user_query(self, sql: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """The columns and rows of one statement that only reads. Its faults are InputErrors."""

    def close(self) -> None: ...


def default_location() -> str:
    from platformdirs import user_data_path

    return str(user_data_path("turnlog") / "turnlog.db")


def resolve(location: Location | None) -> str:
    return os.fspath(location or os.environ.get("TURNLOG_DB") or default_location())


def connect(location: Location | None, access: Access) -> Database:
    from turnlog.store.sqlite import Sqlite

    return Sqlite(resolve(location), access)
