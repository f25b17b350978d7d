"""Explaining, replaying and forking."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from turnlog.events import LogRedacted, Record, SessionForked
from turnlog.events.errors import InputError
from turnlog.log.sessions import Sessions
from turnlog.projections.diagnosis.story import Diagnosis, Explanation
from turnlog.projections.reports.periods import Moment, milliseconds
from turnlog.projections.session.state import SessionState
from turnlog.store import chain, read
from turnlog.store.database import ConflictError
from turnlog.store.queries.failures import RecentFailures, recent_failures
from turnlog.store.queries.sessions import SessionInfo, session_info
from turnlog.store.writing.appender import Appender, Session, check_name
from turnlog.store.writing.commit import commit

if TYPE_CHECKING:
    from turnlog.core.policy.replay import ReplayCheck


class Debugging(Sessions):
    def explain(self, session: str) -> Explanation:
        """The story of the session's runs: what failed, what was done, what fills the window."""
        found = read.get_session(self._db, session)
        info = session_info(self._db, session)
        state, diagnosis = SessionState(), Diagnosis(session, found.forked_at)
        for record in read.records(self._db, found, deltas=False):
            diagnosis.expect(state, record)
            read.step(found, state, record)
            diagnosis.take(state, record)
        read.catch_up(self._db, found, state)
        crashed = info.status == "interrupted" and info.seq == found.head
        return diagnosis.explanation(state, info.status, crashed)

    def failures(self, *, since: Moment | None = None) -> RecentFailures:
        """Failures of all sessions, grouped. By default, of the week up to the latest one."""
        start = None if since is None else milliseconds(since, "since", None)
        return recent_failures(self._db, start)

    def check_replay(self, session: str) -> "ReplayCheck":
        """Makes every decision and request digest again, with no network and no tool."""
        from turnlog.core.policy.replay import check_replay

        with self._db.snapshot():
            found = read.get_session(self._db, session)
            records = read.records(self._db, found, deltas=False)
            return check_replay(records, found.head, self._redacted(found))

    def fork(self, session: str, *, at: int | None = None, name: str | None = None) -> SessionInfo:
        """A new session whose history is this one's up to event `at`, by default the last."""
        parent = self._holding(session, at)
        at = parent.head if at is None else at
        name = check_name(f"{session}-at-{at}" if name is None else name)
        taken = InputError(f"there is already a session {name!r}")
        if read.find_session(self._db, name):
            raise taken
        link = chain.first_link(name, read.link_at(self._db, parent, at))
        state = read.fold(self._db, parent, at)
        appender = Appender(Session(name, None, at, parent.id, at), state, link)
        appender.append(SessionForked(session, at))
        with self._writing() as db:
            release = db.try_lock(name)
            if release is None:
                raise taken
            try:
                commit(db, [appender.take()])
            except ConflictError:
                raise taken from None
            finally:
                release()
        return session_info(self._db, name)

    def _redacted(self, session: Session) -> Callable[[Record], bool]:
        """Whether an event came after content that a redaction rewrote, and before it did so."""
        sql = f"SELECT {read.EVENT_COLUMNS} FROM log_events WHERE session = ? AND type = ?"
        spans = []
        for owner, last in read.lineage(self._db, session):
            for row in self._db.query(sql, (owner.id, LogRedacted.type)):
                note = read.to_record(owner, row)
                assert isinstance(note.event, LogRedacted)
                spans += [
                    (seq, note.time) for seq, _ in sorted(note.event.digests)[:1] if seq <= last
                ]
        return lambda record: any(record.seq >= seq and record.time <= time for seq, time in spans)
