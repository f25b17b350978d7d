"""SQLite for an event loop: one connection to write, one to read."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from turnlog.store.backend import Then, Unlock
from turnlog.store.database import Database
from turnlog.store.sqlite.database import LOG_POLL_SECONDS, Sqlite
from turnlog.store.worker import Worker

T = TypeVar("T")

INBOX_POLL_SECONDS = 0.1


class SqliteBackend:
    passwords: tuple[str, ...] = ()

    def __init__(self, writer: Worker[Sqlite], reader: Worker[Sqlite]) -> None:
        self.name = writer.db.name
        self._writer, self._reader = writer, reader

    def write(self, work: Callable[[Database], T], then: Then[T] = None) -> asyncio.Future[T]:
        return self._writer.submit(work, then)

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
