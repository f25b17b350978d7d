"""Sessions, their events and their requests."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from turnlog.events import ModelDelta, ModelRequested, Record
from turnlog.events.base import EVENT_TYPES
from turnlog.events.errors import DamagedLogError, InputError
from turnlog.log.base import Base
from turnlog.projections.requests import render
from turnlog.projections.requests.diff import RequestDiff, request_diff
from turnlog.projections.session.state import SessionState
from turnlog.projections.transcript.snapshot import Snapshot, snapshot
from turnlog.store import read
from turnlog.store.queries.sessions import SessionInfo, list_sessions
from turnlog.store.writing.appender import Session, check_name

POLL_SECONDS = 0.05


class Sessions(Base):
    def sessions(
        self,
        *,
        status: str | None = None,
        search: str | None = None,
        tag: str | None = None,
        model: str | None = None,
        limit: int | None = None,
    ) -> list[SessionInfo]:
        """Most recently active first. `search` looks in names, messages, calls and results."""
        return list_sessions(self._db, status and status.lower(), search, tag, model, limit)

    def events(
        self,
        session: str,
        *,
        after: int = 0,
        run: str | None = None,
        types: str | Iterable[str] = (),
        deltas: bool = True,
    ) -> Iterator[Record]:
        """The session's events in order. A fork's begin with those that it inherited.

        `run` is a run's id or its start. A type is a name, or a family such as "tool".
        """
        found = read.get_session(self._db, session)
        return self._select(found, after, self._run_id(found, run), _types(types, deltas))

    def follow(
        self,
        session: str,
        *,
        after: int = 0,
        run: str | None = None,
        types: str | Iterable[str] = (),
        deltas: bool = True,
        until_idle: bool = False,
    ) -> Iterator[Record]:
        """`events`, then each new one that any process commits.

        It never ends, or with `until_idle` once no process is working on the session.
        """
        db, wanted = self._db, _types(types, deltas)
        while db.is_locked(check_name(session)) and not read.find_session(db, session):
            time.sleep(POLL_SECONDS)  # its first commit is on the way
        run_id = self._run_id(read.get_session(db, session), run)

        def records(after: int) -> Iterator[Record]:
            while True:
                done = until_idle and not db.is_locked(session)
                found = read.get_session(db, session)
                yield from self._select(found, after, run_id, wanted)
                if done:
                    return
                after = max(after, found.head)
                if until_idle:
                    time.sleep(POLL_SECONDS)  # nothing announces that an owner has gone
                else:
                    db.await_change()

        return records(after)

    def show(self, session: str, *, at: int | None = None) -> Snapshot:
        """The state and the context after event `at`, by default the last."""
        found = self._holding(session, at)
        state = read.fold(self._db, found, at)
        pruned = False
        if state.streaming and not state.call.inherited:
            call = state.call
            others = sum(1 for _ in read.records(self._db, found, call.seq, at, deltas=False))
            pruned = call.seq + others + len(call.deltas) < state.seq
        return snapshot(session, state, self._blobs(state), pruned)

    def messages(self, session: str, *, at: int | None = None) -> list[dict[str, Any]]:
        """The conversation as the model would next see it, in OpenAI's chat form."""
        return self.show(session, at=at).messages

    def request(self, session: str, call: int | None = None) -> dict[str, Any]:
        """The Nth request, from 1, or else the last, as it was handed to the transport."""
        found = read.get_session(self._db, session)
        state = read.fold(self._db, found, self._requests(found, call)[-1][1])
        sent = state.call.requested
        if render.digest(state, sent) not in (sent.digest, None):
            problem = "the events before it do not give the request that was sent"
            raise DamagedLogError(session, state.seq, problem)
        return render.request(state, sent, self._blobs(state)).as_dict()

    def request_diff(self, session: str, call: int | None = None) -> RequestDiff:
        """What changed since the request before, and which event changed it.

        A request that follows a summary's is compared with the last one that was no summary's.
        """
        found = read.get_session(self._db, session)
        *earlier, (number, seq, purpose) = self._requests(found, call)
        comparable = [n for n, _, other in earlier if other in ("answer", purpose)]
        state = SessionState()
        records = read.walk(self._db, found, state, seq)
        return request_diff(records, state, number, max(comparable, default=None))

    def _requests(self, session: Session, call: int | None) -> list[tuple[int, int, str]]:
        """The number, seq and purpose of each request up to `call`."""
        state, requests = SessionState(), list[tuple[int, int, str]]()
        for record in read.walk(self._db, session, state):
            if isinstance(record.event, ModelRequested):
                requests.append((state.calls, record.seq, record.event.purpose))
                if state.calls == call:
                    return requests
        if not requests:
            raise InputError(f"session {session.name!r} has no recorded request")
        if call is not None:
            known = f"requests {requests[0][0]} to {requests[-1][0]}"
            raise InputError(f"session {session.name!r} has {known}, and no call {call}")
        return requests

    def _holding(self, name: str, at: int | None) -> Session:
        session = read.get_session(self._db, name)
        if at is not None and not 1 <= at <= session.head:
            raise InputError(f"session {name!r} has events 1 to {session.head}, and no event {at}")
        return session

    def _blobs(self, state: SessionState) -> dict[str, bytes]:
        return read.blobs(self._db, render.blob_keys(state.context))

    def _run_id(self, session: Session, start: str | None) -> str | None:
        if start is None:
            return None
        runs = {
            run
            for owner, last in read.lineage(self._db, session)
            for _, run in read.event_rows(self._db, owner, 0, last, "seq, run")
            if run and run.startswith(start.strip().lower())
        }
        if len(runs) != 1:
            how_many = "several runs that begin with" if runs else "no run"
            raise InputError(f"session {session.name!r} has {how_many} {start!r}")
        return str(runs.pop())

    def _select(
        self, session: Session, after: int, run: str | None, types: set[str]
    ) -> Iterator[Record]:
        # Only a call's deltas may be absent: left unread, or pruned.
        seq, may_skip = max(after, 0), after > 0
        for record in read.records(self._db, session, seq, deltas=ModelDelta.type in types):
            if record.seq != seq + 1 and not may_skip:
                break
            seq, may_skip = record.seq, record.state in ("prompting", "compacting")
            if record.type in types and run in (None, record.run):
                yield record
        if seq < session.head and not may_skip:
            raise DamagedLogError(session.name, seq + 1, "the event is missing")


def _types(given: str | Iterable[str], deltas: bool) -> set[str]:
    names = (given if isinstance(given, str) else ",".join(given)).lower().replace(",", " ").split()
    types = set() if names else set(EVENT_TYPES)
    for name in names:
        family = {known for known in EVENT_TYPES if name.rstrip(".*") == known.partition(".")[0]}
        if not family and name not in EVENT_TYPES:
            families = ", ".join(sorted({known.partition(".")[0] for known in EVENT_TYPES}))
            raise InputError(f"unknown event type {name!r}; the families are {families}")
        types |= family or {name}
    return types if deltas else types - {ModelDelta.type}
