"""Every call has one result, right behind its reply and in call order."""

from collections.abc import Iterator

from turnlog.core.policy.repair.scope import Scope
from turnlog.events import Drop, Insert, Message, Move, RepairApplied
from turnlog.projections.session.context import Entry

MISSING = "No result was recorded for this call. It is unknown whether it had any effect."


def pair_results(scope: Scope) -> Iterator[RepairApplied]:
    entries = scope.entries
    results, strays = _match(entries)
    yield from strays
    for at, entry in enumerate(entries):
        if not entry.message.calls:
            continue
        found = results[entry.id]
        present = [result.id for result in found if result]
        if present != [other.id for other in entries[at + 1 : at + 1 + len(present)]]:
            moves = tuple(map(Move, present, [entry.id, *present]))
            reason = "results must follow their reply, in call order"
            yield RepairApplied("displaced_result", reason, moves)
        # Last first, since several may go in after the same message.
        for index, call in reversed(list(enumerate(entry.message.calls))):
            if found[index] is None:
                after = next((other.id for other in reversed(found[:index]) if other), entry.id)
                stand_in = Message("tool", MISSING, call_id=call.id, is_error=True)
                reason = f"the call to {call.name} has no result"
                yield RepairApplied("missing_result", reason, (Insert(after, stand_in),))


def _match(entries: list[Entry]) -> tuple[dict[int, list[Entry | None]], list[RepairApplied]]:
    """Gives each result to the latest reply that still waits for one with its id."""
    results: dict[int, list[Entry | None]] = {}
    waiting: dict[str, list[tuple[int, int]]] = {}
    strays = []
    for entry in entries:
        message = entry.message
        if message.calls:
            results[entry.id] = [None] * len(message.calls)
            for index in reversed(range(len(message.calls))):
                waiting.setdefault(message.calls[index].id, []).append((entry.id, index))
        elif message.role != "tool":
            continue
        elif waiting.get(message.call_id):
            reply, index = waiting[message.call_id].pop()
            results[reply][index] = entry
        elif message.call_id in waiting:
            reason = f"call {message.call_id!r} already has a result"
            strays.append(RepairApplied("duplicate_result", reason, (Drop(entry.id),)))
        else:
            reason = f"no reply made call {message.call_id!r}"
            strays.append(RepairApplied("orphan_result", reason, (Drop(entry.id),)))
    return results, strays
