"""What differs between two requests of a session, and which event made each difference."""

import json
from collections.abc import Iterable
from typing import Literal

import msgspec

from turnlog import events as ev
from turnlog.projections import phrases
from turnlog.projections.protocols.chat.request import chat_message
from turnlog.projections.requests import render
from turnlog.projections.requests.excerpts import message_text, tool_text
from turnlog.projections.session.state import SessionState

Part = Literal["model", "param", "system", "tool", "message"]
Key = tuple[Part, str | int]  # a message is known by the seq that brought it
Parts = dict[Key, tuple[str, str]]  # each one's name and text


class Change(msgspec.Struct, frozen=True):
    part: Part
    name: str  # of the parameter, the prompt's section or the tool; a message's role
    change: Literal["added", "removed", "changed", "moved"]
    source: int | None  # the event that brought a message
    before: str | None
    after: str | None
    seq: int  # the event that made the change
    event: str  # its type
    reason: str


class RequestDiff(msgspec.Struct, frozen=True):
    call: int
    seq: int
    against: int | None  # the call that it is compared with; None for the first
    unchanged: int  # messages that both hold
    changes: list[Change]


def request_diff(
    records: Iterable[ev.Record], state: SessionState, call: int, against: int | None
) -> RequestDiff:
    """`records` end with the call's request, and each is folded into `state` when it comes."""
    before: Parts = {}
    blame = _Blame()
    for record in records:
        blame.note(state, record)
        if isinstance(record.event, ev.ModelRequested) and state.calls == against:
            before = _parts(state)
            blame.by_part.clear()
    after = _parts(state)
    changes, unchanged = [], 0
    for key in (*(key for key in before if key not in after), *after):
        old, new = before.get(key), after.get(key)
        cause = blame.of(key, record, removed=new is None)
        if new and not old and key in blame.arrivals:
            # Repaired before it was first sent, so show it as it came and then the repair.
            arrival, message = blame.arrivals[key]
            if cause is not arrival:
                old = _message(message)
                changes.append(_change(key, None, old, arrival))
        if old == new and not (key in blame.by_part and _moves(cause.event, key[1])):
            unchanged += key[0] == "message" and key in before
            continue
        changes.append(_change(key, old, new, cause))
    changes.sort(key=lambda change: change.seq)
    return RequestDiff(call, record.seq, against, unchanged, changes)


def _change(
    key: Key, old: tuple[str, str] | None, new: tuple[str, str] | None, cause: ev.Record
) -> Change:
    return Change(
        key[0],
        (new or old or ("", ""))[0],
        "removed" if not new else "added" if not old else "moved" if old == new else "changed",
        key[1] if isinstance(key[1], int) else None,
        old[1] if old else None,
        new[1] if new else None,
        cause.seq,
        cause.type,
        _reason(cause.event),
    )


def _parts(state: SessionState) -> Parts:
    requested, context = state.call.requested, state.context
    parts: Parts = {("model", ""): ("", requested.model)}
    for name, value in requested.params.items():
        parts["param", name] = name, json.dumps(value, ensure_ascii=False)
    if requested.span is not None:
        for message in render.request(state, requested).as_dict()["messages"]:
            parts["message", message["role"]] = message["role"], message_text(message)
        return parts
    for section in context.sections:
        parts["system", section.name] = section.name, section.text
    for name, spec in context.tools.items():
        parts["tool", name] = name, tool_text(spec.description, spec.parameters)
    for entry in context.entries:
        parts["message", entry.id] = _message(entry.message)
    return parts


def _message(message: ev.Message) -> tuple[str, str]:
    return message.role, message_text(chat_message(message))


class _Blame:
    """The last event that touched each part."""

    def __init__(self) -> None:
        self.by_part: dict[Key, ev.Record] = {}
        self.arrivals: dict[Key, tuple[ev.Record, ev.Message]] = {}
        self._compaction: ev.Record | None = None
        self._settings: dict[Key, object] = {}

    def note(self, state: SessionState, record: ev.Record) -> None:
        event = record.event
        self.by_part["message", record.seq] = record
        for entry in reversed(state.context.entries):
            key: Key = "message", entry.id
            if key in self.arrivals or key not in self.by_part:
                break
            self.arrivals[key] = self.by_part[key], entry.message
        if isinstance(event, ev.RepairApplied):
            for edit in event.edits:
                for field in ("target", "into"):
                    if hasattr(edit, field):
                        self.by_part["message", getattr(edit, field)] = record
        elif isinstance(
            event, ev.CompactionStarted | ev.CompactionFinished | ev.CompactionImported
        ):
            self._compaction = record
        elif isinstance(event, ev.RunStarted | ev.RunResumed | ev.AttemptStarted | ev.PromptBuilt):
            old, new = self._settings, _settings(state)
            self.by_part |= {k: record for k in old.keys() | new.keys() if old.get(k) != new.get(k)}
            self._settings = new

    def of(self, key: Key, request: ev.Record, *, removed: bool) -> ev.Record:
        assert isinstance(request.event, ev.ModelRequested)
        if key[0] == "model":
            return self.by_part.get(key, request)
        if request.event.span is not None:
            return self._compaction or request
        dropped = self._compaction if removed and key[0] == "message" else None
        cause = self.by_part.get(key, dropped or request)
        return dropped if dropped and not _drops(cause.event, key[1]) else cause


def _settings(state: SessionState) -> dict[Key, object]:
    run, context = state.run, state.context
    settings: dict[Key, object] = {("model", ""): run.model.name}
    settings["param", "reasoning_effort"] = run.thinking
    settings["param", "max_tokens"] = run.model.max_tokens
    settings |= {("param", name): value for name, value in run.options.params.items()}
    settings |= {("system", section.name): section.text for section in context.sections}
    return settings | {("tool", name): spec for name, spec in context.tools.items()}


def _edits(event: ev.Event) -> tuple[ev.Edit, ...]:
    return event.edits if isinstance(event, ev.RepairApplied) else ()


def _moves(event: ev.Event, target: object) -> bool:
    return any(isinstance(edit, ev.Move) and edit.target == target for edit in _edits(event))


def _drops(event: ev.Event, target: object) -> bool:
    return any(isinstance(e, ev.Drop | ev.Merge) and e.target == target for e in _edits(event))


def _reason(event: ev.Event) -> str:
    match event:
        case ev.RepairApplied() | ev.AttemptStarted():
            return phrases.in_brief(event)
        case ev.CompactionStarted():
            return "this request asks for a summary"
        case ev.CompactionFinished() | ev.CompactionImported():
            return "a summary replaced the oldest messages"
        case ev.ModelRequested():
            return "fitted to the room left in the window"
    return ""
