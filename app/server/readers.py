"""A few threads with a connection each, for questions that may take a while."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import LifoQueue
from typing import TypeVar

from turnlog.events.errors import InputError, StoreError
from turnlog.server.viewed import ViewedLog
from turnlog.server.wire import Refusal

T = TypeVar("T")


class _Pool:
    def __init__(self, location: str, size: int) -> None:
        self._location = location
        self._threads = ThreadPoolExecutor(size, "turnlog-reader")
        self._logs: LifoQueue[ViewedLog | None] = LifoQueue()
        for _ in range(size):
            self._logs.put(None)  # opened at its first use

    async def run(self, work: Callable[[ViewedLog], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, work)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        while not self._logs.empty():
            if log := self._logs.get():
                log.close()

    def _run(self, work: Callable[[ViewedLog], T]) -> T:
        log = self._logs.get()
        try:
            log = log or self._open()
            return work(log)
        except StoreError:
            # The database may have restarted, so the next question gets a new connection.
            broken, log = log, None
            if broken:
                broken.close()
            raise
        finally:
            self._logs.put(log)

    def _open(self) -> ViewedLog:
        try:
            return ViewedLog(self._location)
        except InputError as error:  # the location was good at the start
            raise StoreError(str(error)) from None


class Readers:
    """Questions that walk a whole history have their own threads, and delay no other."""

    def __init__(self, location: str) -> None:
        self._quick, self._slow = _Pool(location, 2), _Pool(location, 2)

    async def ask(
        self, session: str | None, work: Callable[[ViewedLog], T], *, slow: bool = False
    ) -> T:
        """404 if the question is about a session that does not exist."""

        def checked(log: ViewedLog) -> T:
            if session is not None and not log.has(session):
                raise Refusal(404, f"there is no session {session!r}")
            return work(log)

        return await (self._slow if slow else self._quick).run(checked)

    def close(self) -> None:
        self._quick.close()
        self._slow.close()
