"""Ownership of a session as an advisory lock, which the server frees with its connection.

The locks are held on the connection that commits, so no commit can outlive its lock.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

from turnlog.events.errors import StoreError
from turnlog.store.database import Release

_IS_LOCKED = """SELECT 1 FROM pg_locks
WHERE locktype = 'advisory' AND granted AND objsubid = 1
    AND (classid::bigint << 32 | objid::bigint) = ?
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


def key(*names: str) -> int:
    return int.from_bytes(sha256("\0".join(names).encode()).digest()[:8]) >> 1


class AdvisoryLocks:
    def __init__(self, query: Callable[[str, Sequence[Any]], list[Any]], schema: str) -> None:
        self._query, self._schema = query, schema
        self._held: set[str] = set()
        self.lost: set[str] = set()  # with a connection, and not yet released by their owners

    def try_lock(self, session: str) -> Release | None:
        # The server would give a connection its own lock a second time.
        if session in self._held or session in self.lost:
            return None
        if not self._query("SELECT pg_try_advisory_lock(?)", self._key(session))[0][0]:
            return None
        self._held.add(session)

        def release() -> None:
            if session in self._held:
                with suppress(StoreError):  # then the lock went with the connection
                    self._query("SELECT pg_advisory_unlock(?)", self._key(session))
            self._held.discard(session)
            self.lost.discard(session)

        return release

    def is_locked(self, session: str) -> bool:
        return bool(self._query(_IS_LOCKED, self._key(session)))

    def lose_all(self) -> None:
        self.lost |= self._held
        self._held.clear()

    def _key(self, session: str) -> list[int]:
        return [key(self._schema, "owner", session)]
