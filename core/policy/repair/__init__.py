"""Makes a context one that any provider accepts. Each rule is a pure function that gives edits.

A rule may rely on those before it having nothing left to do.
"""

from collections.abc import Callable, Iterable

from turnlog.core.policy.repair import calls, content, demands, order, pairing, size
from turnlog.core.policy.repair.scope import Scope, unsent
from turnlog.events import Event, RepairApplied
from turnlog.projections.session.state import SessionState

RULES: tuple[Callable[[Scope], Iterable[RepairApplied]], ...] = (
    content.unfinished_replies,
    demands.abandoned_pause,
    content.empty_messages,
    pairing.pair_results,
    calls.call_ids,
    calls.broken_calls,
    content.foreign_thinking,
    content.foreign_parts,
    demands.unwanted_reasoning,
    content.unseen_images,
    content.unread_documents,
    content.tool_images,
    size.oversized_results,
    order.consecutive_turns,
    order.opening_turn,
    demands.closing_turn,
    demands.user_after_result,
    demands.missing_reasoning,
)


def repairs(state: SessionState) -> list[Event]:
    """The repairs of the first rule that finds any."""
    scope = unsent(state)
    for rule in RULES:
        if found := list[Event](rule(scope)):
            return found
    return []
