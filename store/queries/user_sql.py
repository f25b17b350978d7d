"""A user's own SQL, with its result in the same form from every database."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from turnlog.store.database import Database


def run_user_sql(db: Database, query: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    """The distinct names of the columns, and the rows as they are read."""
    columns, rows = db.user_query(query.removeprefix("\ufeff"))
    return _distinct(columns), (tuple(map(_plain, row)) for row in rows)


def _distinct(columns: list[str]) -> list[str]:
    """A join can give two columns one name, and a dict would lose the first."""
    names: list[str] = []
    for column in columns:
        name, count = column, 1
        while name in names:
            count += 1
            name = f"{column}_{count}"
        names.append(name)
    return names


def _plain(value: Any) -> Any:
    """PostgreSQL's sums are Decimals, where SQLite's are plain numbers."""
    if type(value) is not Decimal:
        return value
    return int(value) if value.as_tuple().exponent == 0 else float(value)
