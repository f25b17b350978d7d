"""Copies rows from another log as they are, so that their chain still verifies.

Nothing here checks or projects them: the caller does both, in the same transaction.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from turnlog.events import LogPruned
from turnlog.store import read
from turnlog.store.database import Database
from turnlog.store.writing.appender import Session
from turnlog.store.writing.commit import INSERT_DELTAS, INSERT_EVENTS, run_for_rows

_EVENT_COLUMNS = "seq, time, type, run, state, salt, digest, chain, data"
_ADD_SESSION = "INSERT INTO log_sessions (name, head, parent, forked_at) VALUES (?, ?, ?, ?)"
_HAS_EVENT = "SELECT seq FROM log_events WHERE session = ? AND seq > ? AND type = ? LIMIT 1"


def add_session(db: Database, name: str, head: int, parent: int | None, forked_at: int) -> Session:
    """Adds a session without its events."""
    db.execute(_ADD_SESSION, (name, head, parent, forked_at))
    return read.get_session(db, name)


def add_rows(db: Database, events: list[tuple[Any, ...]], deltas: list[tuple[Any, ...]]) -> None:
    """Each row is its session's id, then the fields of an `EventRow` or a `Delta`."""
    run_for_rows(db, INSERT_EVENTS, events)
    run_for_rows(db, INSERT_DELTAS, deltas)


def extend_session(db: Database, local: Session, source: Database, longer: Session) -> None:
    """Brings `local` up to the head of `longer`, and drops the deltas that were pruned there."""
    span = local.head, longer.head
    _copy(db, INSERT_EVENTS, local, read.event_rows(source, longer, *span, _EVENT_COLUMNS))
    _copy(db, INSERT_DELTAS, local, read.delta_rows(source, longer, *span))
    if source.query(_HAS_EVENT, (longer.id, local.head, LogPruned.type)):
        [(first,)] = source.query("SELECT min(seq) FROM log_deltas WHERE session = ?", (longer.id,))
        pruned = local.id, first or longer.head
        db.execute("DELETE FROM log_deltas WHERE session = ? AND seq < ?", pruned)
    db.execute("UPDATE log_sessions SET head = ? WHERE id = ?", (longer.head, local.id))
    local.head = longer.head


def _copy(db: Database, insert: str, session: Session, rows: Iterable[Any]) -> None:
    rows = iter(rows)
    while page := [(session.id, *row) for row in islice(rows, read.EVENT_PAGE)]:
        run_for_rows(db, insert, page)
