"""PostgreSQL for an event loop: a connection that writes and locks, one that reads, listeners."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import TypeVar
from weakref import WeakValueDictionary

import psycopg
from psycopg.conninfo import make_conninfo

from turnlog.store.backend import Then, Unlock
from turnlog.store.database import Database, Release
from turnlog.store.postgres.connection import BUSY_SECONDS, Url
from turnlog.store.postgres.database import (
    GATHER_SECONDS,
    LOOK_ANYWAY_SECONDS,
    Postgres,
    TurnTakenError,
)
from turnlog.store.worker import Worker

T = TypeVar("T")

TURN_POLL_SECONDS = 0.02
FIRST_LOOK_SECONDS = 0.05
RECONNECT_SECONDS = 0.5


class PostgresBackend:
    def __init__(self, writer: Worker[Postgres], reader: Worker[Postgres]) -> None:
        db = writer.db
        self.name, self.passwords = db.name, db.url.passwords
        self._writer, self._reader = writer, reader
        db.waits_for_turn = False  # that would hold up every session's commits
        self._posting: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._inbox = _Listener(db.url, db.inbox_channel)
        self._log = _Listener(db.url, db.log_channel)

    def write(self, work: Callable[[Database], T], then: Then[T] = None) -> asyncio.Future[T]:
        return self._writer.submit(work, then)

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


class _Listener:
    """Counts the notifications on one channel, for any number of waiters on one connection."""

    def __init__(self, url: Url, channel: str) -> None:
        self._url, self._channel = url, channel
        self._mark = 0
        self._moved = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def changed(self, since: int | None) -> int:
        await asyncio.sleep(FIRST_LOOK_SECONDS if since is None else GATHER_SECONDS)
        self._task = self._task or asyncio.create_task(self._listen(), context=Context())
        if since == self._mark:
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_ANYWAY_SECONDS):
                    await self._moved.wait()
        return self._mark

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _listen(self) -> None:
        conninfo = make_conninfo(**self._url.settings)
        while True:
            with suppress(psycopg.Error):
                connection = await psycopg.AsyncConnection.connect(conninfo, autocommit=True)
                try:
                    await connection.execute(f"LISTEN {self._channel}")
                    self._move()  # for whatever happened while nobody listened
                    async for _ in connection.notifies():
                        self._move()
                finally:
                    await connection.close()
            self._move()  # with no connection to listen on, waiters poll
            await asyncio.sleep(RECONNECT_SECONDS)

    def _move(self) -> None:
        self._mark += 1
        self._moved.set()
        self._moved.clear()
