"""Makes the projection tables again from the log alone."""

from turnlog.projections.reports.tables import Rows
from turnlog.projections.session.state import SessionState
from turnlog.store import read
from turnlog.store.database import Database, Progress
from turnlog.store.writing.appender import Session
from turnlog.store.writing.commit import write_rows


def rebuild(db: Database, progress: Progress | None = None) -> int:
    """All or nothing. Gives the number of sessions."""
    with db.transaction():
        db.reset_projections()
        sessions = read.all_sessions(db)
        for done, session in enumerate(sessions, 1):
            assert session.id is not None
            write_rows(db, [(session.id, projected_rows(db, session))])
            if progress:
                progress(done, len(sessions))
    return len(sessions)


def projected_rows(db: Database, session: Session) -> Rows:
    state, rows = SessionState(), Rows()
    for record in read.walk(db, session, state):
        if record.seq > session.forked_at:
            rows.add(state, record)
    return rows
