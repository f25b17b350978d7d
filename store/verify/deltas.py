"""Checks a session's deltas: each sits in a gap between events, and its call's end seals it."""

from itertools import islice

from turnlog.events import CallEnded
from turnlog.events.deltas import FIRST_CALL, REASONING, TEXT, Delta, seal
from turnlog.events.errors import DamagedLogError
from turnlog.store import read
from turnlog.store.database import Database
from turnlog.store.writing.appender import Session


class DeltaCheck:
    def __init__(self, db: Database, session: Session, pruned_through: int) -> None:
        self._name = session.name
        self._rows = read.delta_rows(db, session, session.forked_at, session.head)
        self._pruned_through = pruned_through
        self._pruned = 0  # of the open call
        self.unsealed: list[Delta] = []

    def fill(self, after: int, before: int) -> None:
        """Every seq between the two must be a delta of the open call."""
        wanted = before - after - 1
        if before <= self._pruned_through:
            self._pruned += wanted
            return
        found = list(islice(self._rows, wanted))
        if len(found) != wanted or found[0][0] != after + 1 or found[-1][0] != before - 1:
            for seq, delta in enumerate(found, after + 1):
                if delta[0] < seq:
                    raise self._stray(delta)
                if delta[0] > seq:
                    raise DamagedLogError(self._name, seq, "the event is missing")
            raise DamagedLogError(self._name, after + 1 + len(found), "the event is missing")
        self.unsealed += found

    def close(self, seq: int, ending: CallEnded) -> None:
        deltas, pruned = self.unsealed, self._pruned
        self.unsealed, self._pruned = [], 0
        if len(deltas) + pruned != ending.deltas:
            problem = f"it seals {ending.deltas} deltas, and its call has {len(deltas) + pruned}"
            raise DamagedLogError(self._name, seq, problem)
        if seq > self._pruned_through and seal(deltas) != ending.seal:
            problem = f"the call's deltas do not match their seal in event {seq}"
            raise DamagedLogError(self._name, _first_misfit(deltas, ending) or seq, problem)

    def finish(self) -> None:
        if delta := next(self._rows, None):
            raise self._stray(delta)

    def _stray(self, delta: Delta) -> DamagedLogError:
        return DamagedLogError(self._name, delta[0], "a delta stands where none belongs")


def _first_misfit(deltas: list[Delta], ending: CallEnded) -> int | None:
    """The seal cannot say which delta changed, but the text that they added up to often can."""
    said = {TEXT: ending.text, REASONING: ending.reasoning}
    said |= {part: call.arguments for part, call in enumerate(ending.calls, FIRST_CALL)}
    offsets = dict.fromkeys(said, 0)
    for seq, _, part, text, _ in deltas:
        if part not in said or not said[part].startswith(str(text), offsets[part]):
            return seq
        offsets[part] += len(text)
    return None
