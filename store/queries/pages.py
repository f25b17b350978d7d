"""What the viewer asks of a log besides what the command line does."""

from typing import Any

import msgspec

from turnlog import events as ev
from turnlog.log import Log
from turnlog.projections.session.state import SessionState
from turnlog.projections.session.work import ModelCall
from turnlog.projections.transcript.conversation import Turn, conversation, turn
from turnlog.projections.transcript.highlights import Highlight
from turnlog.projections.transcript.timeline import Outliner, Span, spans
from turnlog.store import read
from turnlog.store.queries.sessions import SessionInfo, session_info
from turnlog.store.writing.appender import Session

PAGE_EVENTS = 200  # deltas aside


class Page(msgspec.Struct):
    """A stretch of a session. Its cost does not depend on the session's length."""

    head: int
    state: ev.Phase  # at the head
    awaited: int | None  # the request for approval that the session waits on
    first: int
    last: int
    events: list[tuple[int, int, str]]  # seq, time and type, deltas aside
    conversation: list[Turn | Highlight]
    spans: list[Span]


class Moment(msgspec.Struct):
    seq: int
    state: ev.Phase
    state_before: ev.Phase
    event: dict[str, Any] | None  # None: a delta that was pruned
    call: int | None  # the number of the latest request
    call_seq: int | None
    partial: Turn | None  # what an open call has streamed so far


class ViewedLog(Log):
    def has(self, session: str) -> bool:
        return read.find_session(self._db, session) is not None

    def info(self, session: str) -> SessionInfo:
        return session_info(self._db, session)

    def fold(self, name: str) -> SessionState:
        return read.fold(self._db, read.get_session(self._db, name))

    def awaited(self, name: str) -> int | None:
        session = read.get_session(self._db, name)
        last = read.last_row(self._db, session, session.head, "state")
        if not last or last[0] != "waiting":
            return None
        # A fork cannot approve what it inherited, so only the session's own rows count.
        sql = "SELECT seq FROM log_events WHERE session = ? AND type = ? ORDER BY seq DESC LIMIT 1"
        rows = self._db.query(sql, (session.id, ev.ApprovalRequested.type))
        return rows[0][0] if rows else None

    def page(self, name: str, around: int | None) -> Page:
        with self._db.snapshot():
            session = self._holding(name, around)
            middle = around or session.head
            later = self._seqs(session, middle, ">", PAGE_EVENTS)
            earlier = self._seqs(session, middle, "<=", PAGE_EVENTS)
            kept = later[: max(PAGE_EVENTS // 2, PAGE_EVENTS - len(earlier))]
            first = earlier[: PAGE_EVENTS - len(kept)][-1]
            beyond = self._seqs(session, kept[-1] if kept else middle, ">", 1)
            last = beyond[0] - 1 if beyond else session.head
            records = list(read.records(self._db, session, first - 1, last, deltas=False))
            return Page(
                session.head,
                self._state(session, session.head),
                self.awaited(name),
                first,
                last,
                [(record.seq, record.time, record.type) for record in records],
                conversation(records),
                spans(records),
            )

    def moment(self, name: str, seq: int) -> Moment:
        with self._db.snapshot():
            session = self._holding(name, seq)
            record = next(read.records(self._db, session, seq - 1, seq), None)
            number, requested_at, partial = self._latest_call(session, seq)
            event = record.as_dict() if record else None
            states = self._state(session, seq), self._state(session, seq - 1) if seq > 1 else "idle"
            return Moment(seq, *states, event, number, requested_at, partial)

    def extend(self, name: str, outliner: Outliner) -> None:
        for record in read.walk(self._db, read.get_session(self._db, name), outliner.state):
            outliner.add(record)

    def blob(self, key: str) -> bytes | None:
        return read.blobs(self._db, [key]).get(key)

    def _state(self, session: Session, seq: int) -> ev.Phase:
        owner, last = read.lineage(self._db, session, seq)[-1]
        state: ev.Phase = read.last_row(self._db, owner, last, "state")[0]
        return state

    def _seqs(self, session: Session, seq: int, side: str, count: int) -> list[int]:
        """The nearest events on one side of `seq`, nearest first, deltas aside."""
        owners = read.lineage(self._db, session)
        order = "ASC" if side == ">" else "DESC"
        found: list[int] = []
        for owner, last in owners if side == ">" else reversed(owners):
            low, high = (seq, last) if side == ">" else (0, min(seq, last))
            sql = "SELECT seq FROM log_events WHERE session = ? AND seq > ? AND seq <= ?"
            sql += f" ORDER BY seq {order} LIMIT {count - len(found)}"
            found += [row[0] for row in self._db.query(sql, (owner.id, low, high))]
        return found

    def _latest_call(
        self, session: Session, seq: int
    ) -> tuple[int | None, int | None, Turn | None]:
        sql = (
            "SELECT number, seq FROM proj_model_calls WHERE session = ? AND seq <= ?"
            " AND number IS NOT NULL ORDER BY seq DESC LIMIT 1"
        )
        for owner, last in reversed(read.lineage(self._db, session, seq)):
            for number, start in self._db.query(sql, (owner.id, last)):
                return number, start, self._partial(owner, start, last) if last == seq else None
        return None, None, None

    def _partial(self, owner: Session, start: int, seq: int) -> Turn | None:
        records = read.records(self._db, owner, start - 1, seq, deltas=False)
        asked = next(records)
        if any(isinstance(record.event, ev.CallEnded) for record in records):
            return None
        assert isinstance(asked.event, ev.ModelRequested)
        deltas = list(read.delta_rows(self._db, owner, start, seq))
        said = ModelCall(start, asked.time, 0, asked.event, deltas).partial()
        return turn(seq, asked.time, msgspec.structs.replace(said, model=asked.event.model))
