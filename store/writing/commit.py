"""Writes the appends of any number of sessions in one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from turnlog.projections.reports.tables import Row, Rows
from turnlog.store.database import ConflictError, Database
from turnlog.store.ddl import Table
from turnlog.store.schema import ROW_TABLES
from turnlog.store.writing.appender import Append

ROWS_PER_STATEMENT = 128

INSERT_EVENTS = (
    "INSERT INTO log_events (session, seq, time, type, run, state, salt, digest, chain, data)"
    " VALUES {}"
)
INSERT_DELTAS = "INSERT INTO log_deltas (session, seq, ms, part, text, name) VALUES {}"
_INSERT_UNNAMED = "INSERT INTO log_deltas (session, seq, ms, part, text) VALUES {}"
_INSERT_BLOBS = "INSERT INTO log_blobs (key, data) VALUES {} ON CONFLICT DO NOTHING"
_DELETE_INBOX = "DELETE FROM inbox WHERE id IN (VALUES {})"
_CREATE_SESSION = (
    "INSERT INTO log_sessions (name, head, parent, forked_at) VALUES (?, ?, ?, ?)"
    " ON CONFLICT DO NOTHING RETURNING id"
)
_MOVE_HEADS = (
    "UPDATE log_sessions SET head = moved.column3 FROM (VALUES {}) AS moved"
    " WHERE id = moved.column1 AND head = moved.column2"
)


def commit(db: Database, appends: Sequence[Append]) -> None:
    """All or nothing."""
    names = [append.session.name for append in appends]
    with db.appending(names, durable=any(append.durable for append in appends)):
        ids = write(db, appends)
    for session_id, append in zip(ids, appends, strict=True):
        append.session.id, append.session.head = session_id, append.head


def commit_each(db: Database, appends: Sequence[Append]) -> list[Exception | None]:
    """Together if possible, but one session's conflict fails that session alone."""
    try:
        commit(db, appends)
    except Exception as error:
        if isinstance(error, ConflictError) and len(appends) > 1:
            return [commit_each(db, [append])[0] for append in appends]
        return [error] * len(appends)
    return [None] * len(appends)


def write(db: Database, appends: Sequence[Append]) -> list[int]:
    """The statements of a commit, for a transaction that is already open. Gives session ids."""
    ids = _move_heads(db, appends)
    owned = list(zip(ids, appends, strict=True))
    run_for_rows(db, INSERT_EVENTS, [(key, *row) for key, a in owned for row in a.events])
    _write_deltas(db, owned)
    write_rows(db, [(key, append.rows) for key, append in owned if append.events])
    write_blobs(db, {key: data for append in appends for key, data in append.blobs.items()})
    for append in appends:
        if append.inbox_ids:
            run_for_rows(db, _DELETE_INBOX, [(inbox_id,) for inbox_id in append.inbox_ids])
    return ids


def write_rows(db: Database, sessions: Iterable[tuple[int, Rows]]) -> None:
    tables: dict[type[Row], list[tuple[Any, ...]]] = {}
    for session_id, rows in sessions:
        for kind, table in rows.tables.items():
            tables.setdefault(kind, []).extend([(session_id, *row) for row in table.values()])
    for kind, values in tables.items():
        run_for_rows(db, _UPSERTS[kind], values)


def write_blobs(db: Database, blobs: Mapping[str, bytes]) -> None:
    # In one order, so that writers of the same blobs cannot deadlock.
    run_for_rows(db, _INSERT_BLOBS, sorted(blobs.items()))


def run_for_rows(db: Database, template: str, rows: Sequence[Sequence[Any]]) -> int:
    """Fills `{}` with many rows of VALUES, which costs a third less than executemany."""
    return _run(db, template, tuple(chain.from_iterable(rows)), len(rows[0])) if rows else 0


def _run(db: Database, template: str, values: Sequence[Any], columns: int) -> int:
    changed, step = 0, ROWS_PER_STATEMENT * columns
    for start in range(0, len(values), step):
        group = values[start : start + step]
        changed += db.execute(_with_values(template, len(group) // columns, columns), group)
    return changed


@lru_cache(maxsize=512)
def _with_values(template: str, rows: int, columns: int) -> str:
    return template.format(",".join([f"({','.join('?' * columns)})"] * rows))


def _write_deltas(db: Database, owned: list[tuple[int, Append]]) -> None:
    """Nearly all lack a name, and binding that None would cost as much as the rest of the row."""
    named: list[object] = []  # flat, since a tuple for each would keep the garbage collector busy
    unnamed: list[object] = []
    for key, append in owned:
        for seq, ms, part, text, name in append.deltas:
            if name is None:
                unnamed += key, seq, ms, part, text
            else:
                named += key, seq, ms, part, text, name
    _run(db, _INSERT_UNNAMED, unnamed, 5)
    _run(db, INSERT_DELTAS, named, 6)


def _move_heads(db: Database, appends: Sequence[Append]) -> list[int]:
    ids, moves = [], []
    for append in appends:
        session = append.session
        if session.id is not None:
            ids.append(session.id)
            moves.append((session.id, append.expected, append.head))
        else:
            values = session.name, append.head, session.parent, session.forked_at
            ids += [row[0] for row in db.query(_CREATE_SESSION, values)]
    if len(ids) != len(appends) or run_for_rows(db, _MOVE_HEADS, moves) != len(moves):
        names = ", ".join(repr(append.session.name) for append in appends)
        raise ConflictError(f"another writer has changed session {names}")
    return ids


def _upsert(table: Table, fields: Sequence[str]) -> str:
    updates = ", ".join(f"{name} = excluded.{name}" for name in fields if name not in table.key)
    return (
        f"INSERT INTO {table.name} (session, {', '.join(fields)}) VALUES {{}}"
        f" ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {updates}"
    )


_UPSERTS = {kind: _upsert(table, kind._fields) for kind, table in ROW_TABLES.items()}
