"""A blocking connection on a thread of its own, for code on an event loop."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic, Self, TypeVar

from turnlog.events.errors import StoreError
from turnlog.store.backend import Then
from turnlog.store.database import Access, Database

T = TypeVar("T")
D = TypeVar("D", bound=Database)


class Worker(ABC, Generic[D]):
    """Runs each piece of work to its end, in order, even if its future is cancelled.

    A whole transaction is one piece, since a hop to the thread costs more than a statement.
    """

    db: D
    closed = False

    @classmethod
    async def open_pair(cls, location: str, access: Access) -> tuple[Self, Self]:
        """Connects the writer, which may have to make the log, and then the reader."""
        writer, reader = cls(), cls()
        try:
            await writer._open(location, access)
            await reader._open(location, "read")
        except BaseException:
            await asyncio.gather(reader.close(), writer.close())
            raise
        return writer, reader

    def submit(self, work: Callable[[Database], T], then: Then[T] = None) -> asyncio.Future[T]:
        if self.closed:
            raise StoreError(f"{self.db.name} is closed")
        return self._run(partial(work, self.db), then)

    async def close(self) -> None:
        """Ends the thread after the work that waits."""
        if not self.closed:
            self.closed = True
            await self._close()

    @abstractmethod
    async def _open(self, location: str, access: Access) -> None: ...

    @abstractmethod
    def _run(self, work: Callable[[], T], then: Then[T] = None) -> asyncio.Future[T]: ...

    @abstractmethod
    async def _close(self) -> None:
        """Called even if `_open` failed or was never reached."""
