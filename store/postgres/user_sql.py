"""A user's own SQL, in a read-only transaction that is never committed."""

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import psycopg
from psycopg.errors import ReadOnlySqlTransaction

from turnlog.events.errors import InputError
from turnlog.store.database import ONLY_READING
from turnlog.store.postgres.connection import Url, describe, open_connection

_FIRST_WORD = re.compile(r"(?:[\s(]|--[^\n]*+|/\*.*?\*/)*+(\w*)", re.DOTALL)
_QUERIES = {"select", "with", "values", "table"}
_DESCRIBING = {"explain", "show"}  # which a server's cursor cannot run


def run(url: Url, sql: str, set_up: str | None) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    rows = _names_then_rows(url, sql, set_up)
    return list(next(rows)), rows


def _names_then_rows(url: Url, sql: str, set_up: str | None) -> Iterator[tuple[Any, ...]]:
    verb = _FIRST_WORD.findall(sql)[0].lower()
    if verb not in _QUERIES | _DESCRIBING or "\0" in sql:
        raise InputError(ONLY_READING)
    try:
        with closing(open_connection(url, read_only=True)) as connection:
            if set_up:
                connection.execute(set_up)
            connection.execute("BEGIN READ ONLY")
            # Both ways prepare the text, and the server prepares no more than one statement.
            if verb in _DESCRIBING:
                cursor = connection.execute(sql, prepare=True)
            else:
                cursor = connection.cursor("rows")
            with cursor:
                if verb in _QUERIES:
                    cursor.execute(sql)
                rows = cursor.fetchmany(100)
                yield tuple(column.name for column in cursor.description or ())
                while rows:
                    yield from rows
                    rows = cursor.fetchmany(1000)
    except ReadOnlySqlTransaction:
        raise InputError(ONLY_READING) from None
    except (psycopg.Error, ValueError) as error:
        raise InputError(f"the query failed: {describe(error)}") from None
