"""Verifying, redacting, pruning and rebuilding."""

from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING

from turnlog.events.errors import InputError
from turnlog.log.base import Base

if TYPE_CHECKING:
    from turnlog.store.redact.log import Redaction
    from turnlog.store.upkeep.prune import Pruning
    from turnlog.store.upkeep.rebuild import Progress
    from turnlog.store.verify.log import Verification


def _silent(done: int, total: int) -> None:
    pass


class Upkeep(Base):
    """Each method tells `progress` the work done and the work in all."""

    def verify(
        self, session: str | None = None, head: str | None = None, *, progress: "Progress" = _silent
    ) -> "Verification":
        """Checks one session or all. With `head`, also that the log has only grown since."""
        from turnlog.store.verify.log import verify

        return verify(self._db, session, head, progress)

    def redact(self, text: str, *, progress: "Progress" = _silent) -> "Redaction":
        """Removes a secret everywhere. Unless the result is `ok`, some of it is left."""
        from turnlog.store.redact.log import redact_text
        from turnlog.store.redact.text import Secret

        secret = Secret(text)
        with self._writing() as db:
            return redact_text(db, secret, progress)

    def redact_session(
        self, session: str | Iterable[str], *, progress: "Progress" = _silent
    ) -> "Redaction":
        """Erases all that was said in each session's own events. Its shape and usage stay."""
        from turnlog.store.redact.log import erase_sessions

        if isinstance(session, str) or not isinstance(session, Iterable):
            session = [session]
        if not (names := list(session)):
            raise InputError("name at least one session to erase")
        with self._writing() as db:
            return erase_sessions(db, names, progress)

    def prune(self, older_than: str | timedelta, *, progress: "Progress" = _silent) -> "Pruning":
        """Drops the deltas of calls that ended at least that long ago, such as "30d"."""
        from turnlog.projections.reports.periods import seconds_of
        from turnlog.store.upkeep.prune import prune
        from turnlog.store.writing.appender import now

        ended_by = max(now() - round(seconds_of(older_than) * 1000), -1)
        with self._writing() as db:
            return prune(db, ended_by, progress)

    def rebuild(self, *, progress: "Progress" = _silent) -> int:
        """Makes every projection anew from the events. Gives the number of sessions."""
        from turnlog.store.upkeep.rebuild import rebuild

        with self._writing() as db:
            return rebuild(db, progress)
