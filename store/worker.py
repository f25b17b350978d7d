"""A blocking connection on a thread of its own, for code on an event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, Generic, TypeVar

from turnlog.events.errors import StoreError
from turnlog.store.database import Access, Database

T = TypeVar("T")
D = TypeVar("D", bound=Database)


class Worker(Generic[D]):
    """Runs each piece of work to its end, in order, even if its future is cancelled.

    A whole transaction is one piece, since a hop to the thread costs more than a statement.
    """

    db: D

    def __init__(self) -> None:
        self.closed = False
        self._queue: SimpleQueue[tuple[asyncio.Future[Any], Callable[[], Any]] | None]
        self._queue = SimpleQueue()
        # A daemon, or a log that was left open would keep its program from ending.
        Thread(target=self._serve, name="turnlog-store", daemon=True).start()

    async def open(self, connect: Callable[[], D]) -> None:
        await self._run(lambda: setattr(self, "db", connect()))

    def submit(self, work: Callable[[Database], T]) -> asyncio.Future[T]:
        if self.closed:
            raise StoreError(f"{self.db.name} is closed")
        return self._run(partial(work, self.db))

    async def close(self) -> None:
        """Ends the thread after the work that waits. Call it even if `open` failed."""
        if not self.closed:
            self.closed = True
            done = self._run(lambda: self.db.close() if hasattr(self, "db") else None)
            self._queue.put(None)
            await done

    def _run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.put((future, work))
        return future

    def _serve(self) -> None:
        for future, work in iter(self._queue.get, None):
            try:
                settle = partial(future.set_result, work())
            except BaseException as error:
                settle = partial(future.set_exception, error)
            with suppress(RuntimeError):  # its loop has closed, so nobody waits
                future.get_loop().call_soon_threadsafe(_unless_cancelled, future, settle)


def _unless_cancelled(future: asyncio.Future[Any], settle: Callable[[], None]) -> None:
    if not future.cancelled():
        settle()


async def open_workers(
    connect: Callable[[Access], D], access: Access
) -> tuple[Worker[D], Worker[D]]:
    """Connects the writer, which may have to make the log, and then the reader."""
    writing, reading = Worker[D](), Worker[D]()
    try:
        await writing.open(partial(connect, access))
        await reading.open(partial(connect, "read"))
    except BaseException:
        await asyncio.gather(reading.close(), writing.close())
        raise
    return writing, reading
