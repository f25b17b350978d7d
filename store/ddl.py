"""Describes tables, indexes and views, and writes the SQL that makes them in a database."""

from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple


class Type(Enum):
    INTEGER = auto()
    REAL = auto()
    TEXT = auto()
    BLOB = auto()
    ID = auto()  # the table's key, an integer that the database picks
    SERIAL = auto()  # the same, and never picked again after its row is deleted

    @property
    def is_generated(self) -> bool:
        return self in (Type.ID, Type.SERIAL)


class Column(NamedTuple):
    name: str
    type: Type
    null: bool = False
    default: str | None = None  # an SQL literal
    content: bool = False  # redaction rewrites it, so the database must keep no sample of it


class Table(NamedTuple):
    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()  # none if a column is an ID or a SERIAL
    unique: tuple[str, ...] = ()
    clustered: bool = False  # stored in the order of its key, which suits small rows
    projection: bool = False  # `rebuild` makes its rows again from the events


class Index(NamedTuple):
    name: str
    table: str
    columns: tuple[str, ...]
    where: str | None = None


View = str | Callable[["Dialect"], str]  # a SELECT, or what writes one where dialects differ


class Schema(NamedTuple):
    tables: tuple[Table, ...] = ()
    indexes: tuple[Index, ...] = ()
    views: Mapping[str, View] = {}

    @property
    def projections(self) -> list[Table]:
        return [table for table in self.tables if table.projection]

    @property
    def by_name(self) -> dict[str, Table]:
        return {table.name: table for table in self.tables}

    def keeping(self, names: Collection[str]) -> "Schema":
        """The tables of the log itself, and of all else only what is named."""
        return Schema(
            tuple(table for table in self.tables if table.name in names or not table.projection),
            tuple(index for index in self.indexes if index.name in names),
            {name: view for name, view in self.views.items() if name in names},
        )


class Dialect:
    """Writes SQLite's SQL. Another database overrides what it spells otherwise."""

    types: Mapping[Type, str] = {
        Type.INTEGER: "INTEGER",
        Type.REAL: "REAL",
        Type.TEXT: "TEXT",
        Type.BLOB: "BLOB",
        Type.ID: "INTEGER PRIMARY KEY",
        Type.SERIAL: "INTEGER PRIMARY KEY AUTOINCREMENT",
    }
    clustered = " WITHOUT ROWID"

    def grow(self, old: Schema, new: Schema) -> Iterator[str]:
        """The statements that turn `old` into `new`. They drop no table and change no row."""
        for table in new.tables:
            stored = old.by_name.get(table.name)
            added = table.columns[len(stored.columns) :] if stored else table.columns
            if stored:
                yield from (f"ALTER TABLE {table.name} ADD {self.column(c)}" for c in added)
            else:
                yield self.create_table(table)
            for column in added:
                yield from self.tune(table, column)
        yield from (self.create_index(index) for index in new.indexes if index not in old.indexes)
        for name, view in new.views.items():
            if view != old.views.get(name):
                yield from self.replace_view(name, self.select(view))

    def stand_ins(self, old: Schema, new: Schema, home: str) -> Iterator[str]:
        """The statements that make `old` look like `new`, to one connection, and leave it as it is.

        A temporary view hides whatever has its name in `home`, the SQL schema that holds the log.
        """
        for table in new.tables:
            stored = old.by_name.get(table.name)
            if table != stored:
                kept = stored.columns if stored else ()
                columns = ", ".join(
                    column.name if column in kept else f"{self.default(column)} AS {column.name}"
                    for column in table.columns
                )
                rows = f"FROM {home}.{table.name}" if stored else "WHERE 1 = 0"
                yield f"CREATE TEMP VIEW {table.name} AS SELECT {columns} {rows}"
        for name, view in new.views.items():  # all, since a stored view reads the stored tables
            yield f"CREATE TEMP VIEW {name} AS {self.select(view)}"

    def create_table(self, table: Table) -> str:
        parts = {column.name: self.column(column) for column in table.columns}
        if len(table.key) == 1:
            [key] = (column for column in table.columns if column.name in table.key)
            parts[key.name] = f"{key.name} {self.types[key.type]} PRIMARY KEY"
        elif table.key:
            parts["PRIMARY KEY"] = f"PRIMARY KEY ({', '.join(table.key)})"
        if len(table.unique) == 1:
            parts[table.unique[0]] += " UNIQUE"
        elif table.unique:
            parts["UNIQUE"] = f"UNIQUE ({', '.join(table.unique)})"
        body = ",\n    ".join(parts.values())
        return f"CREATE TABLE {table.name} (\n    {body}\n){self.clustered * table.clustered}"

    def column(self, column: Column) -> str:
        required = not (column.null or column.type.is_generated)
        default = f" DEFAULT {column.default}" if column.default else ""
        return f"{column.name} {self.types[column.type]}{' NOT NULL' * required}{default}"

    def tune(self, table: Table, column: Column) -> list[str]:
        """The statements that must follow the making of a column."""
        return []

    def default(self, column: Column) -> str:
        """An expression for the column's value in the rows that are older than it."""
        return column.default or "NULL"

    def create_index(self, index: Index) -> str:
        where = f" WHERE {index.where}" if index.where else ""
        return f"CREATE INDEX {index.name} ON {index.table} ({', '.join(index.columns)}){where}"

    def replace_view(self, name: str, select: str) -> list[str]:
        return [f"DROP VIEW IF EXISTS {name}", f"CREATE VIEW {name} AS {select}"]

    def select(self, view: View) -> str:
        return view if isinstance(view, str) else view(self)

    def json_object(self, **fields: str) -> str:
        """An expression for the compact JSON text of an object, from its fields' expressions."""
        pairs = ", ".join(f"'{key}', {value}" for key, value in fields.items())
        return f"json_object({pairs})"


SQLITE = Dialect()
