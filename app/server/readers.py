"""A few threads with a connection each, for questions that may take a while."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import LifoQueue
from typing import TypeVar

from turnlog.events.errors import InputError, StoreError
from turnlog.server.wire import Refusal
from turnlog.store import read
from turnlog.store.database import Database
from turnlog.store.opening import connect

T = TypeVar("T")


class _Pool:
    def __init__(self, location: str, size: int) -> None:
        self._location = location
        self._threads = ThreadPoolExecutor(size, "turnlog-reader")
        self._connections: LifoQueue[Database | None] = LifoQueue()
        for _ in range(size):
            self._connections.put(None)  # opened at its first use

    async def run(self, work: Callable[[Database], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, work)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        while not self._connections.empty():
            if db := self._connections.get():
                db.close()

    def _run(self, work: Callable[[Database], T]) -> T:
        db = self._connections.get()
        try:
            db = db or self._open()
            return work(db)
        except StoreError:
            # The database may have restarted, so the next question gets a new connection.
            broken, db = db, None
            if broken:
                broken.close()
            raise
        finally:
            self._connections.put(db)

    def _open(self) -> Database:
        try:
            return connect(self._location, "read")
        except InputError as error:  # the location was good at the start
            raise StoreError(str(error)) from None


class Readers:
    """Questions that walk a whole history have their own threads, and delay no other."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._quick, self._slow = _Pool(location, 2), _Pool(location, 2)

    async def ask(
        self, session: str | None, work: Callable[[Database], T], *, slow: bool = False
    ) -> T:
        """404 if the question is about a session that does not exist."""

        def checked(db: Database) -> T:
            if session is not None and read.find_session(db, session) is None:
                raise Refusal(404, f"there is no session {session!r}")
            return work(db)

        return await (self._slow if slow else self._quick).run(checked)

    def close(self) -> None:
        self._quick.close()
        self._slow.close()
