"""Waits that begin at an event. The log's times come from clocks that may have been wrong."""

import time

from turnlog.store.writing.appender import now


class Wait:
    """One wait at a time, which is never longer than its delay."""

    def __init__(self) -> None:
        self._since: int | None = None
        self._ends = 0.0

    def left(self, seq: int, logged_at: int, delay: float) -> float:
        """The seconds that remain of `delay` after the event `seq`. Ask as often as you like."""
        if seq != self._since:
            passed = max(now() - logged_at, 0) / 1000
            self._since, self._ends = seq, time.monotonic() + delay - passed
        return max(self._ends - time.monotonic(), 0)
