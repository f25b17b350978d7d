"""Rewrites the log's tables on PostgreSQL, so that their files hold no deleted row."""

import time

from turnlog.events.errors import StoreError
from turnlog.store.database import READER_SECONDS, Database
from turnlog.store.ddl import Schema
from turnlog.store.postgres.connection import BUSY_SECONDS, LockTimeoutError

# VACUUM keeps every row that one of these might still see.
_OLDER_TRANSACTIONS = """SELECT 1 FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND backend_type IS DISTINCT FROM 'autovacuum worker'
    AND (age(backend_xid) > age(?::xid)
        OR (datname = current_database() AND age(backend_xmin) > age(?::xid)))"""
_IS_OWNER = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'log_events'::regclass"


def rewrite_tables(db: Database, schema: Schema) -> bool:
    if not db.query(_IS_OWNER)[0][0]:  # VACUUM would only warn
        raise StoreError(f"only the role that owns the tables of {db.name} can vacuum them")
    deadline = time.monotonic() + READER_SECONDS
    [(now,)] = db.query("SELECT pg_current_xact_id()::xid")
    while db.query(_OLDER_TRANSACTIONS, (now, now)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    # Writers queue behind a VACUUM that waits, so it must not wait long for a reader.
    db.execute(f"SET lock_timeout = '{READER_SECONDS}s'")
    try:
        db.execute(f"VACUUM (FULL, ANALYZE) {', '.join(schema.by_name)}")
    except LockTimeoutError:
        return False
    finally:
        db.execute(f"SET lock_timeout = '{BUSY_SECONDS}s'")
    return True
