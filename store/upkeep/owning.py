"""What redacting and pruning share: they own a session, and never change a damaged one."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from turnlog.events.errors import StoreError
from turnlog.store import read
from turnlog.store.database import Database
from turnlog.store.verify.session import SessionCheck

POLL_SECONDS = 0.02


class BusyError(StoreError):
    def __init__(self, session: str) -> None:
        super().__init__(f"session {session!r} is running")
        self.session = session


@contextmanager
def owning(db: Database, sessions: Iterable[str], deadline: float = 0.0) -> Iterator[None]:
    """Holds their locks. Raises BusyError if one is not free by `deadline`, a monotonic time."""
    with ExitStack() as held:
        for session in sorted(sessions):
            # Twice at least, to outlast a reader that only checks whether it is locked.
            until = max(deadline, time.monotonic() + POLL_SECONDS / 2)
            while not (release := db.try_lock(session)):
                if time.monotonic() > until:
                    raise BusyError(session)
                time.sleep(POLL_SECONDS)
            held.callback(release)
        yield


def require_intact(db: Database, name: str) -> None:
    """A logged rewrite or gap would make a damaged session look whole. Raises DamagedLogError."""
    with db.snapshot():
        for _ in SessionCheck(db, read.get_session(db, name)).steps():
            pass
