"""SQLite for an event loop, on aiosqlite's threads."""

import asyncio
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar

import aiosqlite

from turnlog.events.errors import StoreError
from turnlog.store.backend import Unlock
from turnlog.store.database import Access, Database
from turnlog.store.sqlite.database import LOG_POLL_SECONDS, Sqlite

T = TypeVar("T")

INBOX_POLL_SECONDS = 0.1


class _Connection(aiosqlite.Connection):
    """Runs a whole transaction in one hop to the thread, where each statement would take one."""

    def __init__(self, location: str, access: Access) -> None:
        def connect() -> sqlite3.Connection:
            self.db = Sqlite(location, access)
            return self.db.connection

        super().__init__(connect, iter_chunk_size=1)

    def submit(self, work: Callable[[Database], T]) -> asyncio.Future[T]:
        if not self._running:
            raise StoreError(f"{self.db.name} is closed")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._tx.put_nowait((future, partial(work, self.db)))
        return future


class SqliteBackend:
    passwords: tuple[str, ...] = ()

    def __init__(self, writer: _Connection, reader: _Connection) -> None:
        self.name = writer.db.name
        self._writer, self._reader = writer, reader

    @classmethod
    async def open(cls, location: str, *, create: bool) -> Self:
        writer = _Connection(location, "create" if create else "write")
        reader = _Connection(location, "read")
        await writer
        try:
            await reader
        except BaseException:
            await writer.close()
            raise
        return cls(writer, reader)

    def write(self, work: Callable[[Database], T]) -> asyncio.Future[T]:
        return self._writer.submit(work)

    def post(self, session: str, work: Callable[[Database], T]) -> asyncio.Future[T]:
        return self.write(work)  # a file has one turn for all its writers

    def read(self, work: Callable[[Database], T]) -> asyncio.Future[T]:
        return self._reader.submit(work)

    async def try_lock(self, session: str) -> Unlock | None:
        release = self._writer.db.try_lock(session)
        if release is None:
            return None

        async def unlock() -> None:
            release()

        return unlock

    async def inbox_changed(self, since: int | None = None) -> int:
        return await asyncio.sleep(INBOX_POLL_SECONDS, 0)

    async def log_changed(self, since: int | None = None) -> int:
        return await asyncio.sleep(LOG_POLL_SECONDS, 0)

    async def close(self) -> None:
        try:
            await self._reader.close()
        finally:
            await self._writer.close()
