"""The user speaks first, and then each side in turn."""

from collections.abc import Iterator

from turnlog.core.policy.repair.scope import Scope
from turnlog.events import Insert, Merge, Message, RepairApplied


def consecutive_turns(scope: Scope) -> Iterator[RepairApplied]:
    first = scope.previous
    for entry in scope.entries:
        role = entry.message.role
        goes_on = first and first.message.paused and first.message.parts
        if first and role == first.message.role and role != "tool" and not goes_on:
            reason = f"two {role} messages in a row"
            yield RepairApplied("consecutive_turns", reason, (Merge(entry.id, first.id),))
        else:
            first = entry


def opening_turn(scope: Scope) -> Iterator[RepairApplied]:
    entries = scope.state.context.entries
    if not entries or entries[0].message.role != "user":
        opening = Insert(0, Message("user", "[The conversation begins]"))
        yield RepairApplied("opening_turn", "the first message must be the user's", (opening,))
