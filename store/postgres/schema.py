"""The log's format in PostgreSQL, translated from the one in `schema`."""

import re
from collections.abc import Collection, Iterator

from turnlog.store import schema
from turnlog.store.postgres.dialect import NUL

FORMAT_TABLE = "turnlog_format"

_TYPES = (
    (r"INTEGER PRIMARY KEY( AUTOINCREMENT)?", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
    (r"\bINTEGER\b", "BIGINT"),
    (r"\bREAL\b", "DOUBLE PRECISION"),
    (r"\bBLOB\b", "BYTEA"),
    (r"\bTEXT\b", 'TEXT COLLATE "C"'),  # SQLite's order, whatever the server's locale
    (r" WITHOUT ROWID", ""),
)
_CONTENT_COLUMNS = re.compile(r"\b(data|text|message|tags) (?:TEXT|BLOB)\b")


def log() -> Iterator[str]:
    yield f"CREATE TABLE {FORMAT_TABLE} (version INTEGER NOT NULL)"
    yield f"INSERT INTO {FORMAT_TABLE} VALUES ({schema.FORMAT})"
    for statement in schema.LOG:
        yield from _create(statement)


def empty_projections(existing: Collection[str]) -> Iterator[str]:
    """Drops nothing, which would stall readers and lose the grants and views that users added."""
    for name, statement in schema.PROJECTIONS.items():
        yield from [f"DELETE FROM {name}"] if name in existing else _create(statement)
    for statement in schema.INDEXES:
        if _name(statement) not in existing:
            yield statement
    for name, select in schema.VIEWS.items():
        if name not in existing:
            portable = re.sub(r"json_object\((.*)\)", _json_object, select)
            yield f"CREATE VIEW {name} AS {portable}"


def tables() -> list[str]:
    logged = [_name(statement) for statement in schema.LOG if statement.startswith("CREATE TABLE")]
    return [*logged, *schema.PROJECTIONS]


def _name(statement: str) -> str:
    return re.findall(r"(?:TABLE|INDEX) (\w+)", statement)[0]  # type: ignore[no-any-return]


def _create(statement: str) -> Iterator[str]:
    name, content = _name(statement), _CONTENT_COLUMNS.findall(statement)
    for pattern, replacement in _TYPES:
        statement = re.sub(pattern, replacement, statement)
    yield statement
    for column in content:  # or the planner would keep samples, out of redaction's reach
        yield f"ALTER TABLE {name} ALTER {column} SET STATISTICS 0"


def _json_object(call: re.Match[str]) -> str:
    """The same text as SQLite makes, which json_build_object does not give."""
    parts = call[1].split(", ")
    pairs = zip(parts[::2], parts[1::2], strict=True)
    fields = ", ".join(f'{value} AS "{key[1:-1]}"' for key, value in pairs)
    return rf"(SELECT replace(row_to_json(o)::text, '{NUL}', E'\\u0000') FROM (SELECT {fields}) o)"
