"""Verifying, redacting, pruning and rebuilding."""

from typing import TYPE_CHECKING

from turnlog.log.base import Base

if TYPE_CHECKING:
    from turnlog.store.rebuild import Progress
    from turnlog.store.verify import Verification


def _silent(done: int, total: int) -> None:
    pass


class Upkeep(Base):
    """Each method tells `progress` the work done and the work in all."""

    def verify(
        self, session: str | None = None, head: str | None = None, *, progress: "Progress" = _silent
    ) -> "Verification":
        """Checks one session or all. With `head`, also that the log has only grown since."""
        from turnlog.store.verify import verify

        return verify(self._db, session, head, progress)

    def rebuild(self, *, progress: "Progress" = _silent) -> int:
        """Makes every projection anew from the events. Gives the number of sessions."""
        from turnlog.store.rebuild import rebuild

        with self._writing() as db:
            return rebuild(db, progress)
