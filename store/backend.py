"""A database for code on an event loop: blocking work runs on a connection's own thread."""

import asyncio
from collections.abc import Callable
from typing import Protocol, TypeVar

from turnlog.store.database import Database, Location, Release, resolve

T = TypeVar("T")


class Backend(Protocol):
    """Work that is handed over runs to its end, in order, even if its future is cancelled."""

    name: str

    def write(self, work: Callable[[Database], T]) -> asyncio.Future[T]: ...

    def read(self, work: Callable[[Database], T]) -> asyncio.Future[T]:
        """On a connection of its own, so that a long read delays no commit."""

    async def try_lock(self, session: str) -> Release | None: ...

    async def inbox_changed(self) -> None:
        """Returns when another process may have posted to the inbox."""

    async def log_changed(self) -> None:
        """Returns when any process may have appended to the log."""

    async def close(self) -> None: ...


async def open_backend(location: Location | None, *, create: bool = True) -> Backend:
    from turnlog.store.sqlite_backend import SqliteBackend

    return await SqliteBackend.open(resolve(location), create=create)
