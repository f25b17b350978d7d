"""Which database a location names, and opening it."""

import os
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING

from turnlog.events.errors import missing_extra
from turnlog.store.database import Access, Database, Location
from turnlog.store.migrations import Formats
from turnlog.store.schema import FORMATS

if TYPE_CHECKING:  # it imports asyncio, which reading a log does not need
    from turnlog.store.backend import Backend


def default_location() -> str:
    from platformdirs import user_data_path

    return str(user_data_path("turnlog") / "turnlog.db")


def resolve(location: Location | None) -> str:
    return os.fspath(location or os.environ.get("TURNLOG_DB") or default_location())


def is_postgres(location: str) -> bool:
    """Also for a mistyped URL, which must not become a file that is named after a password."""
    if not re.match(r"\s*postgres(ql)?:", location, re.IGNORECASE):
        return False
    if not find_spec("psycopg"):
        raise missing_extra("PostgreSQL", "postgres")
    return True


def connect(location: Location | None, access: Access, formats: Formats = FORMATS) -> Database:
    location = resolve(location)
    if is_postgres(location):
        from turnlog.store.postgres.database import Postgres

        return Postgres(location, access, formats)
    from turnlog.store.sqlite.database import Sqlite

    return Sqlite(location, access, formats)


async def open_backend(location: Location | None, access: Access = "create") -> "Backend":
    location = resolve(location)
    if is_postgres(location):
        from turnlog.store.postgres.backend import PostgresBackend
        from turnlog.store.postgres.worker import PostgresWorker

        return PostgresBackend(*await PostgresWorker.open_pair(location, access))
    from turnlog.store.sqlite.backend import SqliteBackend
    from turnlog.store.sqlite.worker import SqliteWorker

    return SqliteBackend(*await SqliteWorker.open_pair(location, access))
