"""What imported history does to a session's state."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from turnlog import events as ev

if TYPE_CHECKING:
    from turnlog.projections.state import SessionState as State


def message_imported(state: State, event: ev.MessageImported, seq: int, time: int) -> None:
    state.context.add(seq, event.message)


def compaction_imported(state: State, event: ev.CompactionImported, seq: int, time: int) -> None:
    context = state.context
    count = len(context.entries) if event.keep_from is None else context.position(event.keep_from)
    context.summarise(seq, count, event.summary)


FOLDS: dict[type[ev.Event], Callable[[State, Any, int, int], None]] = {
    ev.MessageImported: message_imported,
    ev.CompactionImported: compaction_imported,
}
