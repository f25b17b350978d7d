"""An agent at work on one event loop: its database, its sessions and their inbox."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from functools import partial
from typing import cast

from turnlog.core import diagnostics
from turnlog.core.models.credentials import secrets_of
from turnlog.core.runner import takeover
from turnlog.core.runner.callbacks import Relay
from turnlog.core.runner.model_call import ModelCaller
from turnlog.core.runner.owner import Owner
from turnlog.core.runner.result import RunResult
from turnlog.core.runtime.background import Background
from turnlog.core.runtime.lanes import Entry, Lanes
from turnlog.core.setup import Setup
from turnlog.core.tasks import to_the_end
from turnlog.events import InputQueued, RunStopping
from turnlog.events.errors import InputError, StoreError
from turnlog.store import inbox, read
from turnlog.store.backend import Backend
from turnlog.store.database import Database
from turnlog.store.writing.appender import Appender, storable
from turnlog.store.writing.journal import InboxMessage, Journal, Writer

REMEMBERED_SESSIONS = 32  # whose folds are kept between runs
RETRY_SECONDS = 0.5


class Runtime:
    def __init__(self, setup: Setup, backend: Backend) -> None:
        self.setup, self.backend = setup, backend
        self.lanes = Lanes(backend, setup.max_concurrent_runs)
        self.background = Background(setup, backend, self.own)
        self._secrets = secrets_of(setup.routes, backend.passwords)
        self._owners: dict[str, Owner] = {}
        self._opening = 0  # sessions that are locked and have no owner yet
        self._writer = Writer(backend)
        self._caller = ModelCaller(backend)
        self._remembered: dict[str, Appender] = {}
        self._watcher = asyncio.create_task(self._watch_inbox(), context=Context())

    @asynccontextmanager
    async def own(self, session: str, entry: Entry = "in_turn") -> AsyncIterator[Owner | None]:
        """Gives None only to a caller that does not wait its turn."""
        async with self.lanes.enter(session, entry) as entered:
            if not entered:
                if entry == "in_turn":
                    raise InputError("the agent is suspended")
                yield None
                return
            known = self._remembered.pop(session, None)
            self._opening += 1
            try:
                appender, messages = await self.backend.read(partial(_open, session, known))
            finally:
                self._opening -= 1
            appender.secrets = self._secrets
            journal = Journal(appender, self._writer)
            owner = self._owners[session] = Owner(journal, self.setup, self._caller, self.backend)
            try:
                owner.runner.receive(messages)
                if self.lanes.closed:
                    owner.runner.suspend(0)
                yield owner
            except asyncio.CancelledError:
                self.background.drain_later(session)  # for the messages that are queued behind
                raise
            finally:
                del self._owners[session]
                if journal.has_uncommitted:
                    await to_the_end(journal.flush())
            if not journal.error:
                self._remember(appender)

    async def conclude(self, owner: Owner, relay: Relay, result: RunResult) -> RunResult:
        """After unlocking, so that a slow callback holds up no other run."""
        await relay.finish(result)
        await self.background.follow_up(owner)
        return result

    async def post(self, session: str, message: InputQueued, blobs: Mapping[str, bytes]) -> bool:
        stored = cast(InputQueued, storable(message, self._secrets)[0])
        cap = self.setup.options.max_queued
        is_new = await self.backend.post(
            session, lambda db: inbox.post(db, session, stored, blobs, cap)
        )
        self.background.drain(session)
        with suppress(StoreError):  # it is stored, and the watcher will try again
            await self._deliver(session)
        return is_new

    async def abort(self, session: str, wanted: str | None) -> bool:
        """Ends the open run, unless another one is `wanted`."""
        why = RunStopping("aborted", "the user aborted the run")
        if (owner := self._owners.get(session)) and owner.runner.is_driving:
            if wanted not in (None, owner.state.run_id):
                return False
            owner.runner.stop(why)
            await owner.runner.journal.flush()
            return True
        run = await self.backend.read(partial(read.open_run, name=session))
        if run is None or wanted not in (None, run):
            return False
        await self.backend.post(session, lambda db: inbox.post_stop(db, session, run, why))
        async with self.own(session, "at_once") as owner:
            if owner and owner.state.run_id == run:
                await owner.close_open_run(why)
        if owner is None:
            self.background.drain(session)  # in case its owner is just leaving
        elif takeover.is_recoverable(owner.state, self.setup):
            await self.background.follow_up(owner)
        else:  # the messages behind another agent's run are not for this one to answer
            await self.background.close_orphans(owner)
        return True

    async def _deliver(self, session: str) -> None:
        """Hands the session's messages to its run, if that is here."""
        if owner := self._owners.get(session):
            messages = await self.backend.read(partial(inbox.messages, session=session))
            if self._owners.get(session) is owner:
                owner.runner.receive(messages)

    async def load_transport(self) -> None:
        await self._caller.transport(next(iter(self.setup.routes.values())))

    async def idle(self) -> None:
        await self.background.idle()

    def suspend(self, grace: float) -> None:
        self.lanes.closed = True
        self.background.stop()
        for owner in self._owners.values():
            owner.runner.suspend(grace)

    async def close(self) -> None:
        await self.idle()
        self._watcher.cancel()
        self.lanes.forget_loans()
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
                    addressees = await self.backend.read(inbox.addressees)
                    for session in addressees & self._owners.keys():
                        await self._deliver(session)
            except StoreError as error:
                diagnostics.report(logging.WARNING, "cannot read the inbox", error=str(error))
                mark = None
                await asyncio.sleep(RETRY_SECONDS)


def _open(
    session: str, known: Appender | None, db: Database
) -> tuple[Appender, list[InboxMessage]]:
    return read.open_appender(db, session, known), inbox.messages(db, session)
