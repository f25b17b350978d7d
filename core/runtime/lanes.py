"""Who goes next: a session's runs in the order asked, then a slot, and last the session's lock.

The lock comes last so that waiting work holds nothing: no descriptor, and no session that another
process could serve.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import count
from typing import Literal
from weakref import WeakValueDictionary

from turnlog.core.runner.nesting import ENCLOSING
from turnlog.core.runtime.blocking import BLOCKED_LOOPS
from turnlog.core.runtime.descriptors import runs_that_fit
from turnlog.events.errors import InputError
from turnlog.store import read
from turnlog.store.backend import Backend

POLL_SECONDS = 0.02
BRIEF_TRIES = 4  # enough to outlast a reader that only checks whether the session is locked

# in_turn: waits for all that is ahead. if_free: gives up if another agent has the session.
# at_once: the same, past all that waits here, for work that calls no model and no tool.
Entry = Literal["in_turn", "if_free", "at_once"]


class _Queue(asyncio.Lock):
    holder: "Lanes | None" = None


# Shared by the agents of a loop, so that their turns are in order too.
_QUEUES: WeakValueDictionary[object, _Queue] = WeakValueDictionary()
_SLOT_OWNER: "ContextVar[Lanes | None]" = ContextVar("turnlog_slot_owner", default=None)


class Lanes:
    def __init__(self, backend: Backend, max_concurrent_runs: int) -> None:
        self.size = runs_that_fit(max_concurrent_runs)
        self.closed = False  # then nobody gets in
        self._backend = backend
        self._loop = asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(self.size)
        self._repayments: set[asyncio.Task[object]] = set()

    @asynccontextmanager
    async def enter(self, session: str, entry: Entry) -> AsyncIterator[bool]:
        """Gives whether the caller owns the session."""
        async with AsyncExitStack() as held:
            if entry == "at_once":
                yield await self._lock(session, held, slot=False, wait=False)
                return
            nested = ENCLOSING.get() is not None  # then it borrows its parent's slot
            await self._refuse_deadlock(session)
            queue = _QUEUES.setdefault(self._lane(self._loop, session), _Queue())
            # Another agent at its head may only be waiting for a slot, so the lock is asked.
            if entry == "in_turn" or not queue.locked() or queue.holder is self:
                with (_SLOT_OWNER.get() or self)._lending_a_slot(nested and queue.locked()):
                    await held.enter_async_context(queue)
                queue.holder = self
            if not nested:
                _SLOT_OWNER.set(self)
                held.callback(_SLOT_OWNER.set, None)
            yield await self._lock(session, held, slot=not nested, wait=entry == "in_turn")

    def forget_loans(self) -> None:
        for repayment in self._repayments:
            repayment.cancel()

    def _lane(self, loop: asyncio.AbstractEventLoop, session: str) -> object:
        return id(loop), self._backend.name, session

    async def _refuse_deadlock(self, session: str) -> None:
        enclosing = ENCLOSING.get()
        # A database has many spellings, so the log itself is asked whose run it has open.
        if enclosing and any(name == session for name, _ in enclosing.runs):
            run = await self._backend.read(partial(read.run_under_way, name=session))
            if (session, run) in enclosing.runs:
                raise InputError(f"a tool cannot start a run in its own session, {session!r}")
        for loop in BLOCKED_LOOPS.get():
            queue = _QUEUES.get(self._lane(loop, session))
            if queue and queue.locked():
                raise InputError(
                    f"session {session!r} is busy on the event loop that run_sync holds up;"
                    " await run instead"
                )

    async def _lock(self, session: str, held: AsyncExitStack, *, slot: bool, wait: bool) -> bool:
        for tries in count(1):
            async with AsyncExitStack() as attempt:
                if slot:
                    await attempt.enter_async_context(self._slots)
                if self.closed:
                    break
                if release := await self._backend.try_lock(session):
                    attempt.push_async_callback(release)
                    held.push_async_exit(attempt.pop_all())
                    return True
            if not wait and tries >= BRIEF_TRIES:
                break
            await asyncio.sleep(POLL_SECONDS)
        return False

    @contextmanager
    def _lending_a_slot(self, lend: bool) -> Iterator[None]:
        """The run ahead of a nested one may be waiting for the very slot that its parent holds."""
        lend = lend and self._loop is asyncio.get_running_loop()
        if lend:
            self._slots.release()
        try:
            yield
        finally:
            if lend:
                repayment = asyncio.create_task(self._slots.acquire())
                self._repayments.add(repayment)
                repayment.add_done_callback(self._repayments.discard)
