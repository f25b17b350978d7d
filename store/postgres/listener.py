"""Counts the notifications on one channel, for any number of waiters on one connection."""

import asyncio
from contextlib import suppress
from contextvars import Context

import psycopg
from psycopg.conninfo import make_conninfo

from turnlog.store.postgres.database import GATHER_SECONDS, LOOK_ANYWAY_SECONDS
from turnlog.store.postgres.url import Url

FIRST_LOOK_SECONDS = 0.05
RECONNECT_SECONDS = 0.5


class Listener:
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
