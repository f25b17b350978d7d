"""Messages hold only what this model can take."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from turnlog.core.policy.repair.scope import Scope, batches
from turnlog.events import Drop, Edit, Image, Insert, Message, Patch, RepairApplied
from turnlog.projections.session.context import Entry
from turnlog.projections.session.wording import noun_for

NO_REASONING = "(no reasoning)"  # stands in where a model demands some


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
    if message.paused and message.parts and message.parts.items:
        return False
    return not (message.role == "tool" or message.calls or message.images or message.text.strip())


def foreign_thinking(scope: Scope) -> list[RepairApplied]:
    model = scope.state.run.model.name
    foreign = [entry for entry in scope.entries if entry.message.model != model]
    if foreign and "reasoning" in scope.state.demands:
        foreign = [entry for entry in foreign if entry.message.reasoning != NO_REASONING]
    return without_thinking(foreign, "foreign_thinking", "another model wrote this reasoning")


def foreign_parts(scope: Scope) -> list[RepairApplied]:
    model = scope.state.run.model.name
    foreign = [entry for entry in scope.entries if entry.message.model != model]
    return without_parts(foreign, "foreign_parts", "another model gets a reply's text and calls")


def without_parts(entries: Iterable[Entry], rule: str, reason: str) -> list[RepairApplied]:
    holders = [entry for entry in entries if entry.message.parts and entry.message.parts.items]
    return _repair(rule, reason, (Patch(entry.id, thinking=()) for entry in holders))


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
    reason = "the model cannot see images"
    return without_images(scope.entries, "no_vision", reason, lambda image: not image.is_document)


def unread_documents(scope: Scope) -> list[RepairApplied]:
    state = scope.state
    if not state.context.images or "pdf" in state.demands:
        return []
    reason = "the model does not take PDFs"
    return without_images(scope.entries, "no_pdf", reason, lambda image: image.is_document)


def without_images(
    entries: Iterable[Entry], rule: str, reason: str, goes: Callable[[Image], bool] = bool
) -> list[RepairApplied]:
    edits = []
    for entry in entries:
        images = entry.message.images
        if notes := [f"[{noun_for(i)} {i.name} left out: {reason}]" for i in images if goes(i)]:
            kept = tuple(image for image in images if not goes(image))
            edits.append(Patch(entry.id, "\n".join([entry.message.text, *notes]).strip(), kept))
    return _repair(rule, reason, edits)


def tool_images(scope: Scope) -> Iterator[RepairApplied]:
    state = scope.state
    if not state.context.images or state.run.model.protocol in ("anthropic", "responses"):
        return
    for _, results in batches(scope.entries):
        if holders := [result for result in results if result.message.images]:
            images = tuple(image for result in holders for image in result.message.images)
            carrier = Message("user", "[The images from the tool results above]", images)
            emptied = [Patch(result.id, images=()) for result in holders]
            reason = "only a user's message can carry images"
            yield RepairApplied("tool_images", reason, (*emptied, Insert(results[-1].id, carrier)))
