"""Makes tables, parameters and results on PostgreSQL the same as they are on SQLite."""

import re
from functools import lru_cache
from itertools import count

from psycopg import adapters, postgres
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Dumper, Loader, PyFormat
from psycopg.pq import Format

from turnlog.store.ddl import Column, Dialect, Table, Type

# PostgreSQL's text cannot hold NUL, so it is escaped with a noncharacter, which Unicode reserves
# for such private use. JSON never holds a bare NUL.
ESCAPE = "\ufdd0"
NUL = f"{ESCAPE}0"
_ESCAPED_ESCAPE = f"{ESCAPE}1"

_QUOTED_OR_MARK = re.compile(r"""'[^']*'|"[^"]*"|--.*|\?""")


class _PostgresDialect(Dialect):
    types = {
        Type.INTEGER: "BIGINT",
        Type.REAL: "DOUBLE PRECISION",
        Type.TEXT: 'TEXT COLLATE "C"',  # SQLite's order, whatever the server's locale
        Type.BLOB: "BYTEA",
        Type.ID: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        Type.SERIAL: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    }
    clustered = ""

    def tune(self, table: Table, column: Column) -> list[str]:
        no_samples = f"ALTER TABLE {table.name} ALTER {column.name} SET STATISTICS 0"
        return [no_samples] if column.content else []

    def default(self, column: Column) -> str:
        kind = Type.INTEGER if column.type.is_generated else column.type
        return f"({super().default(column)})::{self.types[kind]}"

    def replace_view(self, name: str, select: str) -> list[str]:
        """Dropping it would lose its grants, and the views that users built on it."""
        return [f"CREATE OR REPLACE VIEW {name} AS {select}"]

    def json_object(self, **fields: str) -> str:
        """The same text as SQLite makes, which json_build_object does not give."""
        row = ", ".join(f'{value} AS "{key}"' for key, value in fields.items())
        return rf"(SELECT replace(row_to_json(o)::text, '{NUL}', E'\\u0000') FROM (SELECT {row}) o)"


POSTGRES = _PostgresDialect()


@lru_cache(maxsize=1024)
def numbered(sql: str) -> bytes:
    """Turns each `?` that is a parameter into $1, $2 and so on."""
    numbers = count(1)
    return _QUOTED_OR_MARK.sub(lambda m: f"${next(numbers)}" if m[0] == "?" else m[0], sql).encode()


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return obj.replace(ESCAPE, _ESCAPED_ESCAPE).replace("\0", NUL).encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        if ESCAPE in text:
            return text.replace(NUL, "\0").replace(_ESCAPED_ESCAPE, ESCAPE)
        return text


class _NumericLoader(Loader):
    """A sum of integers is an integer, and an average is a float."""

    def load(self, data: Buffer) -> int | float:
        digits = bytes(data)
        return int(digits) if digits.lstrip(b"-").isdigit() else float(digits)


def _adapters() -> AdaptersMap:
    ours = AdaptersMap(types=postgres.types)
    for kind in (int, float, bool, bytes, type(None)):
        for form in (PyFormat.TEXT, PyFormat.AUTO):
            ours.register_dumper(kind, adapters.get_dumper(kind, form))
    ours.register_dumper(str, _TextDumper)
    for name in ("int2", "int4", "int8", "float4", "float8", "bool", "bytea"):
        loader = adapters.get_loader(postgres.types[name].oid, Format.TEXT)
        assert loader
        ours.register_loader(name, loader)
    ours.register_loader("numeric", _NumericLoader)
    ours.register_loader(0, _TextLoader)  # every other type
    return ours


ADAPTERS = _adapters()
