"""An agent at work on one event loop: its database, its sessions and their inbox."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from functools import partial
from typing import cast

from turnlog.core import diagnostics, inbound
from turnlog.core.calling import ModelCaller
from turnlog.core.credentials import secrets_of
from turnlog.core.lanes import Lanes
from turnlog.core.owner import Errand, Owner
from turnlog.core.relay import Relay
from turnlog.core.result import RunResult
from turnlog.core.setup import Setup
from turnlog.core.tasks import to_the_end
from turnlog.events import InputQueued, RunStopping
from turnlog.events.errors import InputError, StoreError
from turnlog.store import inbox, read
from turnlog.store.appender import Appender, now, storable
from turnlog.store.backend import Backend
from turnlog.store.database import Database
from turnlog.store.journal import Journal, Writer

REMEMBERED_SESSIONS = 32  # whose folds are kept between runs
RECHECK_SECONDS = 0.5
RETRY_SECONDS = 0.5


class Runtime:
    def __init__(self, setup: Setup, backend: Backend) -> None:
        self.setup, self.backend = setup, backend
        self._secrets = secrets_of(setup.routes, backend.passwords)
        self._owners: dict[str, Owner] = {}
        self._opening = 0  # sessions that are locked and have no owner yet
        self._writer = Writer(backend)
        self._lanes = Lanes(backend, setup.max_concurrent_runs)
        self._caller = ModelCaller(backend)
        self._remembered: dict[str, Appender] = {}
        self._drains: dict[str, asyncio.Task[None]] = {}
        self._unread: set[str] = set()  # sessions that a drain must look at (again)
        self._suspended = False
        self._watcher = asyncio.create_task(self._watch_inbox(), context=Context())

    @asynccontextmanager
    async def own(self, session: str, *, wait: bool = True) -> AsyncIterator[Owner | None]:
        """Without `wait`, gives None if another agent owns the session."""
        async with self._lanes.enter(session, wait=wait) as entered:
            if self._suspended and wait:
                raise InputError("the agent is suspended")
            if self._suspended or not entered:
                yield None
                return
            known = self._remembered.pop(session, None)
            self._opening += 1
            try:
                appender, letters = await self.backend.read(partial(_open, session, known))
            finally:
                self._opening -= 1
            appender.secrets = self._secrets
            journal = Journal(appender, self._writer)
            owner = self._owners[session] = Owner(journal, self.setup, self._caller, self.backend)
            try:
                owner.runner.receive(letters)
                if self._suspended:
                    owner.runner.suspend(0)
                yield owner
            finally:
                del self._owners[session]
                if journal.has_uncommitted:
                    await to_the_end(journal.flush())
            if not journal.error:
                self._remember(appender)

    async def conclude(self, owner: Owner, relay: Relay, result: RunResult) -> RunResult:
        """After unlocking, so that a slow callback holds up no other run."""
        await relay.finish(result)
        await self._look_again(owner)
        return result

    async def post(self, session: str, message: InputQueued, blobs: Mapping[str, bytes]) -> bool:
        stored = cast(InputQueued, storable(message, self._secrets)[0])
        cap = self.setup.max_queued
        is_new = await self.backend.write(lambda db: inbox.post(db, session, stored, blobs, cap))
        self.drain(session)
        with suppress(StoreError):  # it is stored, and the watcher will try again
            await self._deliver(session)
        return is_new

    async def abort(self, session: str) -> bool:
        why = RunStopping("aborted", "the user aborted the run")
        if (owner := self._owners.get(session)) and owner.state.phase != "idle":
            owner.runner.stop(why)
            await owner.runner.journal.flush()
            return True
        run = await self.backend.read(partial(read.open_run, name=session))
        if run is None:
            return False
        await self.backend.write(lambda db: inbox.post_stop(db, session, run, why))
        if await self.backend.read(lambda db: db.is_locked(session)):
            self.drain(session)  # in case its owner is just leaving
            return True
        async with self.own(session, wait=False) as owner:
            if owner and owner.state.run_id == run:
                await owner.close_open_run(why)
        return True

    async def _look_again(self, owner: Owner) -> None:
        """After unlocking: a sender that found the session locked has left its message to us."""
        letters = await self.backend.read(partial(inbox.letters, session=owner.session))
        if letters or (owner.state.queue and not owner.awaits_approval):
            self.drain(owner.session)

    async def _deliver(self, session: str) -> None:
        """Hands the session's letters to its run, if that is here."""
        if owner := self._owners.get(session):
            letters = await self.backend.read(partial(inbox.letters, session=session))
            if self._owners.get(session) is owner:
                owner.runner.receive(letters)

    def drain(self, session: str) -> None:
        """Sees to the session's unfinished run and queued messages, in the background."""
        self._unread.add(session)
        if session not in self._drains and not self._suspended:
            self._drains[session] = asyncio.create_task(self._drain(session), context=Context())

    async def load_transport(self) -> None:
        await self._caller.transport(next(iter(self.setup.routes.values())))

    async def idle(self) -> None:
        while self._drains:
            await asyncio.wait(list(self._drains.values()))

    def suspend(self, grace: float) -> None:
        self._suspended = True
        for owner in self._owners.values():
            owner.runner.suspend(grace)

    async def close(self) -> None:
        await self.idle()
        self._watcher.cancel()
        self._lanes.close()
        await asyncio.wait([self._watcher])
        try:
            await self._caller.close()
        finally:
            await self.backend.close()

    def _remember(self, appender: Appender) -> None:
        self._remembered[appender.session.name] = appender
        if len(self._remembered) > REMEMBERED_SESSIONS:
            del self._remembered[next(iter(self._remembered))]

    async def _watch_inbox(self) -> None:
        mark = None
        while True:
            mark = await self.backend.inbox_changed(mark)
            try:
                # Reads end in order, so a session that is being opened has its owner after this.
                if self._owners or self._opening:
                    for session in await self.backend.read(inbox.addressees):
                        await self._deliver(session)
            except StoreError as error:
                diagnostics.report(logging.WARNING, "cannot read the inbox", error=str(error))
                mark = None
                await asyncio.sleep(RETRY_SECONDS)

    async def _drain(self, session: str) -> None:
        try:
            while session in self._unread and not self._suspended:
                self._unread.discard(session)
                await self._drain_once(session)
        except StoreError as error:
            # What it did not finish stays in the log, for the next owner.
            diagnostics.report(logging.ERROR, "cannot answer", session=session, error=str(error))
        except Exception:
            diagnostics.report(logging.ERROR, "cannot answer", session=session, exc_info=True)
        finally:
            del self._drains[session]

    async def _drain_once(self, session: str) -> None:
        channel = self.setup.channel
        errand = Errand(Relay(session, channel(session) if channel else {}))
        async with self.own(session, wait=False) as owner:
            if owner is None:
                # The lock's holder may be one that reads no inbox, such as a redaction.
                if await self.backend.read(partial(inbox.letters, session=session)):
                    asyncio.get_running_loop().call_later(RECHECK_SECONDS, self.drain, session)
                return
            quiet_from = inbound.quiet_from(owner.state) if owner.state.phase == "idle" else None
            pause = (quiet_from - now()) / 1000 + self.setup.debounce if quiet_from else 0
            result = await _next_run(owner, errand) if pause <= 0 else None
        if result:
            await errand.relay.finish(result)
        await asyncio.sleep(pause)
        await self._look_again(owner)


async def _next_run(owner: Owner, errand: Errand) -> RunResult | None:
    state = owner.state
    if owner.awaits_approval:
        return None
    if state.phase != "idle" and state.run.stop:
        await owner.close_open_run(state.run.stop)
    elif state.phase != "idle" and owner.can_resume():
        return await owner.resume(errand)
    prompt = inbound.next_prompt(state)
    return await owner.run(prompt, errand) if prompt else None


def _open(
    session: str, known: Appender | None, db: Database
) -> tuple[Appender, list[inbox.Letter]]:
    return read.open_appender(db, session, known), inbox.letters(db, session)
