"""PostgreSQL for an event loop: one connection to write and hold locks, one to read."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar
from weakref import WeakValueDictionary

from turnlog.store.backend import Unlock
from turnlog.store.database import Database, Release
from turnlog.store.postgres.connection import BUSY_SECONDS
from turnlog.store.postgres.database import Postgres, TurnTakenError
from turnlog.store.postgres.listener import Listener
from turnlog.store.worker import Worker

T = TypeVar("T")

TURN_POLL_SECONDS = 0.02


class PostgresBackend:
    def __init__(self, writer: Worker[Postgres], reader: Worker[Postgres]) -> None:
        db = writer.db
        self.name, self.passwords = db.name, db.url.passwords
        self._writer, self._reader = writer, reader
        db.waits_for_turn = False  # that would hold up every session's commits
        self._posting: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._inbox = Listener(db.url, db.inbox_channel)
        self._log = Listener(db.url, db.log_channel)

    def write(self, work: Callable[[Database], T]) -> asyncio.Future[T]:
        return self._writer.submit(work)

    async def post(self, session: str, work: Callable[[Database], T]) -> T:
        async with self._posting.setdefault(session, asyncio.Lock()):  # they keep their order
            for _ in range(round(BUSY_SECONDS / TURN_POLL_SECONDS)):
                with suppress(TurnTakenError):
                    return await self.write(work)
                await asyncio.sleep(TURN_POLL_SECONDS)
            return await self.write(work)

    def read(self, work: Callable[[Database], T]) -> asyncio.Future[T]:
        return self._reader.submit(work)

    async def try_lock(self, session: str) -> Unlock | None:
        taken: list[Release | None] = []

        def release(_: Database) -> None:
            if taken and (held := taken.pop()):
                held()

        async def unlock() -> None:
            if not self._writer.closed:
                await self.write(release)

        try:
            await self.write(lambda db: taken.append(db.try_lock(session)))
        except asyncio.CancelledError:
            if not self._writer.closed:
                self.write(release)  # the attempt goes on, with nobody to take the lock
            raise
        return unlock if taken[0] else None

    async def inbox_changed(self, since: int | None = None) -> int:
        return await self._inbox.changed(since)

    async def log_changed(self, since: int | None = None) -> int:
        return await self._log.changed(since)

    async def close(self) -> None:
        parts = self._reader, self._writer, self._inbox, self._log
        await asyncio.gather(*(part.close() for part in parts))
