"""The part of a context that repairs look at."""

from collections.abc import Set
from typing import NamedTuple

from turnlog.projections.session.context import Entry
from turnlog.projections.session.state import SessionState


class Scope(NamedTuple):
    state: SessionState
    entries: list[Entry]  # those that no request to this model has carried yet
    previous: Entry | None  # the one before them
    call_ids: Set[str]  # used before them


def unsent(state: SessionState) -> Scope:
    context = state.context
    if context.sent and context.sent_to == state.addressee:
        sent = context.sent
        return Scope(
            state, context.entries[sent:], context.entries[sent - 1], context.sent_call_ids
        )
    return Scope(state, context.entries, None, frozenset())


def batches(entries: list[Entry]) -> list[tuple[Entry, list[Entry]]]:
    """Each reply that calls tools, with its results. The pairing rules have put them in order."""
    return [
        (entry, entries[at + 1 : at + 1 + len(entry.message.calls)])
        for at, entry in enumerate(entries)
        if entry.message.calls
    ]
