"""A SQLite connection on aiosqlite's thread.

aiosqlite makes one hop to its thread for each call, and has no call that takes a function. So the
connection that it is given treats `commit()` as "run the next transaction, whole".
"""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import aiosqlite

from turnlog.store.backend import Then
from turnlog.store.database import Access
from turnlog.store.sqlite.database import Sqlite
from turnlog.store.worker import Worker

T = TypeVar("T")


def _carry_out(coroutine: Coroutine[Any, None, None]) -> None:
    """Unlike a task, this starts at once, and not even the end of `asyncio.run` can cancel it."""
    if (awaited := next(coroutine.__await__(), None)) is not None:
        awaited.add_done_callback(lambda _: _carry_out(coroutine))


class SqliteWorker(Worker[Sqlite]):
    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()

    async def _open(self, location: str, access: Access) -> None:
        waiting = self._waiting

        class WholeTransactions(sqlite3.Connection):
            def commit(self) -> None:
                waiting.popleft()()

        def connect() -> sqlite3.Connection:
            self.db = Sqlite(location, access, factory=WholeTransactions)
            return self.db.connection

        self._connection = await aiosqlite.Connection(connect, iter_chunk_size=1)

    def _run(self, work: Callable[[], T], then: Then[T] = None) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        _carry_out(self._hand_over(work, future, then))
        return future

    async def _hand_over(
        self, work: Callable[[], T], future: asyncio.Future[T], then: Then[T]
    ) -> None:
        results: list[T] = []
        self._waiting.append(lambda: results.append(work()))
        try:
            await self._connection.commit()
        except Exception as error:
            if not future.cancelled():
                future.set_exception(error)
        else:
            if not future.cancelled():
                future.set_result(results[0])
        if then:
            then(future)

    async def _close(self) -> None:
        if hasattr(self, "_connection"):
            await self._connection.close()
