"""Drops the deltas of finished calls. The event that closed each call holds all that they said."""

import msgspec

from turnlog.events import LogPruned
from turnlog.events.errors import DamagedLogError
from turnlog.store import read
from turnlog.store.database import Database, Progress
from turnlog.store.upkeep.owning import BusyError, owning, require_intact
from turnlog.store.verify.log import Finding, own_events
from turnlog.store.writing import commit

_LAST_CALL_END = (
    "SELECT max(seq) FROM log_events"
    " WHERE session = ? AND type IN ('model.responded', 'model.failed') AND time <= ?"
)
_FIRST_DELTA = "SELECT min(seq) FROM log_deltas WHERE session = ?"
_DELETE = "DELETE FROM log_deltas WHERE session = ? AND seq < ?"


class Pruning(msgspec.Struct):
    ok: bool = True  # False: a damaged session was left alone
    sessions: list[str] = []  # that lost deltas
    deltas: int = 0
    problems: list[Finding] = []
    notes: list[Finding] = []  # what is left for the next time


def prune(db: Database, ended_by: int, progress: Progress) -> Pruning:
    """Of the calls that had ended by that time, in Unix milliseconds."""
    result = Pruning()
    sessions = read.all_sessions(db)
    done, total = 0, sum(map(own_events, sessions))
    for session in sessions:
        [(first,)] = db.query(_FIRST_DELTA, (session.id,))
        through = first and db.query(_LAST_CALL_END, (session.id, ended_by))[0][0]
        try:
            if through and first < through:
                result.deltas += _prune_session(db, session.name, through)
                result.sessions.append(session.name)
        except BusyError:
            result.notes.append(Finding(session.name, None, "left alone, as it is running"))
        except DamagedLogError as error:
            problem = f"left alone, as it is damaged: {error.problem}"
            result.problems.append(Finding(session.name, error.seq, problem))
        done += own_events(session)
        progress(done, total)
    if not db.reclaim_space(erase=False):
        note = "a reader is holding old pages; prune again when it is done to give the space back"
        result.notes.append(Finding(None, None, note))
    result.ok = not result.problems
    return result


def _prune_session(db: Database, name: str, through: int) -> int:
    require_intact(db, name)
    appender = read.open_appender(db, name)  # before the lock, so that it is held only briefly
    with owning(db, [name]), db.transaction():
        appender = read.open_appender(db, name, appender)
        if dropped := db.execute(_DELETE, (appender.session.id, through)):
            appender.append(LogPruned(through, dropped))
            commit.write(db, [appender.take()])
    return dropped
