"""What one model demands of a history, as its traits or its refusals have shown."""

from collections.abc import Iterator

from turnlog.core.policy.repair import content
from turnlog.core.policy.repair.scope import Scope
from turnlog.events import Insert, Message, Patch, RepairApplied

ACKNOWLEDGEMENT = "I have the results."
GO_ON = "[Go on]"


def missing_reasoning(scope: Scope) -> list[RepairApplied]:
    if "reasoning" not in scope.state.demands:
        return []
    edits = tuple(
        Patch(entry.id, reasoning=content.NO_REASONING)
        for entry in scope.entries
        if entry.message.role == "assistant" and not entry.message.reasoning.strip()
    )
    reason = "the model wants reasoning in each of its messages"
    return [RepairApplied("missing_reasoning", reason, edits)] if edits else []


def unwanted_reasoning(scope: Scope) -> list[RepairApplied]:
    demands = scope.state.demands
    if "no_reasoning" not in demands or "reasoning" in demands:
        return []
    reason = "the model does not take reasoning back"
    return content.without_thinking(scope.entries, "unwanted_reasoning", reason)


def user_after_result(scope: Scope) -> Iterator[RepairApplied]:
    if "reply_after_results" not in scope.state.demands:
        return
    before = scope.previous
    for entry in scope.entries:
        if before and (before.message.role, entry.message.role) == ("tool", "user"):
            between = Message("assistant", ACKNOWLEDGEMENT, model=scope.state.run.model.name)
            reason = "the model takes no user's message straight after a tool's result"
            yield RepairApplied("user_after_result", reason, (Insert(before.id, between),))
        before = entry


def abandoned_pause(scope: Scope) -> Iterator[RepairApplied]:
    """A paused reply may end in a call of the provider's own, so nothing else can follow it."""
    entries = [*filter(None, [scope.previous]), *scope.entries]
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        message = entry.message
        if not (message.paused and message.parts):
            continue
        can_go_on = message.parts.protocol == scope.state.run.model.protocol
        if not can_go_on or (following and following.message.role != "assistant"):
            reason = "the provider paused this reply, and it was not taken up again"
            patch = Patch(entry.id, reasoning="", thinking=())
            yield RepairApplied("abandoned_pause", reason, (patch,))


def closing_turn(scope: Scope) -> Iterator[RepairApplied]:
    last = scope.state.context.entries[-1]
    if last.message.paused and not last.message.parts:
        reason = "the paused reply cannot be sent back as it came"
        yield RepairApplied("closing_turn", reason, (Insert(last.id, Message("user", GO_ON)),))
