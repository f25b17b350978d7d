"""The connection that the parts of `Log` share."""

from contextlib import closing
from typing import Self

from turnlog.store.database import Database, Location
from turnlog.store.opening import connect, resolve


class Base:
    def __init__(self, db: Location | None = None, *, create: bool = False) -> None:
        self._location = resolve(db)
        if create:
            connect(self._location, "create").close()
        self._db = connect(self._location, "read")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def _writing(self) -> closing[Database]:
        """Only the few methods that write open the database for it."""
        return closing(connect(self._location, "write"))
