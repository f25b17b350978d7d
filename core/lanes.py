"""One run at a time in a session, in the order asked; then a limit on runs in all."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from weakref import WeakValueDictionary

from turnlog.core.nesting import ENCLOSING
from turnlog.events.errors import InputError
from turnlog.store.backend import Backend, Unlock

POLL_SECONDS = 0.02
BRIEF_TRIES = 4  # enough to outlast a reader that only checks whether the session is locked


class _Queue(asyncio.Lock):
    holder: "Lanes | None" = None


# Shared by the agents of a loop, so that their turns are in order too.
_QUEUES: WeakValueDictionary[object, _Queue] = WeakValueDictionary()


class Lanes:
    def __init__(self, backend: Backend, max_concurrent_runs: int) -> None:
        self._backend = backend
        self._slots = asyncio.Semaphore(max_concurrent_runs)
        self._repayments: set[asyncio.Task[object]] = set()

    @asynccontextmanager
    async def enter(self, session: str, *, wait: bool = True) -> AsyncIterator[bool]:
        """Without `wait`, gives False if another agent owns the session."""
        lane = self._backend.name, session
        enclosing = ENCLOSING.get()
        if enclosing and lane in enclosing.sessions:
            raise InputError(f"a tool cannot start a run in its own session, {session!r}")
        queue = _QUEUES.setdefault((id(asyncio.get_running_loop()), lane), _Queue())
        if not wait and queue.locked() and queue.holder is not self:
            yield False
            return
        async with AsyncExitStack() as held:
            with self._lending_a_slot(bool(enclosing) and queue.locked()):
                await held.enter_async_context(queue)
            queue.holder = self
            release = await self._lock(session, wait)
            if release:
                held.push_async_callback(release)
                if not enclosing:  # else it borrows its parent's slot
                    await held.enter_async_context(self._slots)
            yield release is not None

    def close(self) -> None:
        for repayment in self._repayments:
            repayment.cancel()

    async def _lock(self, session: str, wait: bool) -> Unlock | None:
        tries = 0
        while not (release := await self._backend.try_lock(session)):
            tries += 1
            if not wait and tries >= BRIEF_TRIES:
                return None
            await asyncio.sleep(POLL_SECONDS)
        return release

    @contextmanager
    def _lending_a_slot(self, lend: bool) -> Iterator[None]:
        """The run ahead of a nested one may be waiting for the very slot that its parent holds."""
        if lend:
            self._slots.release()
        try:
            yield
        finally:
            if lend:
                repayment = asyncio.create_task(self._slots.acquire())
                self._repayments.add(repayment)
                repayment.add_done_callback(self._repayments.discard)
