"""Another writer of a SQLite log, which makes commits wait and then fail."""

import sqlite3
from contextlib import closing, contextmanager

REFUSAL = "no more events"


@contextmanager
def commits_wait_then_fail(db):
    """They wait inside the block. A trigger then fails them, where a timeout would take 60 s."""
    with closing(sqlite3.connect(db, isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield
        other.execute(
            "CREATE TRIGGER refuse BEFORE INSERT ON log_events"
            f" BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
        )
        other.execute("COMMIT")
