"""Messages hold only what this model can take."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turnlog.core.policy.repair.scope import Scope, batches
from turnlog.events import Drop, Edit, Insert, Message, Patch, RepairApplied
from turnlog.projections.session.context import Entry


def _repair(rule: str, reason: str, edits: Iterable[Edit]) -> list[RepairApplied]:
    edits = tuple(edits)
    return [RepairApplied(rule, reason, edits)] if edits else []


def unfinished_replies(scope: Scope) -> list[RepairApplied]:
    targets = [entry.id for entry in scope.entries if entry.message.unfinished]
    if failed := scope.state.context.unfinished:
        targets.append(failed)
    reason = "the reply broke off, so its calls never ran and it is left out"
    return _repair("unfinished_reply", reason, map(Drop, targets))


def empty_messages(scope: Scope) -> list[RepairApplied]:
    empty = [Drop(entry.id) for entry in scope.entries if _is_empty(entry.message)]
    return _repair("empty_message", "providers refuse a message with no content", empty)


def _is_empty(message: Message) -> bool:
    return not (message.role == "tool" or message.calls or message.images or message.text.strip())


def foreign_thinking(scope: Scope) -> list[RepairApplied]:
    model = scope.state.run.model.name
    foreign = [entry for entry in scope.entries if entry.message.model != model]
    return without_thinking(foreign, "foreign_thinking", "another model wrote this reasoning")


def without_thinking(entries: Iterable[Entry], rule: str, reason: str) -> list[RepairApplied]:
    edits = []
    for entry in entries:
        message, calls = entry.message, None
        if any(call.extra for call in message.calls):
            calls = tuple(replace(call, extra=None) for call in message.calls)
        if message.thinking or message.reasoning or calls:
            edits.append(Patch(entry.id, reasoning="", thinking=(), calls=calls))
    return _repair(rule, reason, edits)


def unseen_images(scope: Scope) -> list[RepairApplied]:
    if scope.state.run.model.vision is not False:
        return []
    return without_images(scope.entries, "no_vision", "the model cannot see images")


def without_images(entries: Iterable[Entry], rule: str, reason: str) -> list[RepairApplied]:
    edits = []
    for entry in entries:
        if images := entry.message.images:
            notes = [f"[image {image.name} left out: {reason}]" for image in images]
            edits.append(Patch(entry.id, "\n".join([entry.message.text, *notes]).strip(), ()))
    return _repair(rule, reason, edits)


def tool_images(scope: Scope) -> Iterator[RepairApplied]:
    if not scope.state.context.images:
        return
    for _, results in batches(scope.entries):
        if holders := [result for result in results if result.message.images]:
            images = tuple(image for result in holders for image in result.message.images)
            carrier = Message("user", "[The images from the tool results above]", images)
            emptied = [Patch(result.id, images=()) for result in holders]
            reason = "only a user's message can carry images"
            yield RepairApplied("tool_images", reason, (*emptied, Insert(results[-1].id, carrier)))
