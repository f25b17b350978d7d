"""A stretch of events as the conversation that took place, failed attempts included.

It reads no state, so a stretch may start anywhere. What the model sees is `context.py`.
"""

from collections.abc import Iterable

import msgspec

from turnlog import events as ev
from turnlog.projections.transcript.highlights import Highlight, highlight

MAX_TEXT = 12_000
MAX_TOOL_TEXT = 4_000


class Clipped(msgspec.Struct, frozen=True):
    text: str
    omitted: int  # characters after it, which the event itself holds


class ToolUse(msgspec.Struct):
    name: str
    arguments: Clipped | None  # None: the call came before this stretch
    started: int | None = None  # seq
    finished: int | None = None
    outcome: str | None = None
    result: Clipped = Clipped("", 0)  # until it has finished, its progress
    images: tuple[ev.Image, ...] = ()


class Turn(msgspec.Struct):
    seq: int
    time: int
    role: str  # user, assistant, tool, or queued for a message that no run has taken yet
    text: Clipped
    reasoning: Clipped = Clipped("", 0)
    images: tuple[ev.Image, ...] = ()
    tools: list[ToolUse] = []
    model: str = ""
    usage: ev.Tokens | None = None
    cost: float | None = None
    void: bool = False  # a failed call's partial output, which the model does not see again


def conversation(records: Iterable[ev.Record]) -> list[Turn | Highlight]:
    teller = _Teller()
    for record in records:
        teller.add(record)
        if said := highlight(record):
            teller.items.append(said)
    return [item for item in teller.items if item.seq not in teller.delivered]


def turn(seq: int, time: int, message: ev.Message) -> Turn:
    return Turn(
        seq,
        time,
        message.role,
        clipped(message.text),
        clipped(message.reasoning),
        message.images,
        [ToolUse(call.name, clipped(call.arguments, MAX_TOOL_TEXT)) for call in message.calls],
        message.model,
        void=message.unfinished,
    )


def clipped(text: str, limit: int = MAX_TEXT) -> Clipped:
    return Clipped(text[:limit], max(0, len(text) - limit))


class _Teller:
    def __init__(self) -> None:
        self.items: list[Turn | Highlight] = []
        self.delivered: set[int] = set()
        self._requested: ev.ModelRequested | None = None
        self._tools: dict[int | str, ToolUse] = {}  # by index, or by id if imported

    def add(self, record: ev.Record) -> None:
        match event := record.event:
            case ev.InputQueued():
                self._say(record, ev.Message("user", event.text, event.images)).role = "queued"
            case ev.InputAdded():
                self.delivered.update(event.queued)
                self._say(record, ev.Message("user", event.text, event.images))
            case ev.ModelRequested():
                self._requested = event
            case ev.CallEnded() if record.state != "compacting":
                self._reply(record, event)
            case ev.ToolStarted():
                self._tool(record, event.index, event.name).started = record.seq
            case ev.ToolProgressed() if use := self._tools.get(event.index):
                use.result = Clipped((use.result.text + event.text)[-MAX_TOOL_TEXT:], 0)
            case ev.ToolFinished():
                _finish(self._tool(record, event.index, event.name), record, event.outcome, event)
            case ev.MessageImported(message=result) if result.role == "tool":
                outcome = "error" if result.is_error else "ok"
                _finish(self._tool(record, result.call_id, "result"), record, outcome, result)
            case ev.MessageImported(message=message) if _is_shown(message):
                said = self._say(record, message)
                if event.call:
                    said.usage, said.cost = event.call.usage, event.call.cost
                self._tools.update(zip((c.id for c in message.calls), said.tools, strict=True))

    def _reply(self, record: ev.Record, event: ev.CallEnded) -> None:
        model = self._requested.model if self._requested else ""
        message = ev.Message("assistant", event.text, (), event.calls, event.reasoning, (), model)
        message = msgspec.structs.replace(message, unfinished=isinstance(event, ev.ModelFailed))
        if _is_shown(message):
            said = self._say(record, message)
            said.usage, said.cost = event.usage, event.cost
            self._tools = dict(enumerate(said.tools))

    def _say(self, record: ev.Record, message: ev.Message) -> Turn:
        said = turn(record.seq, record.time, message)
        self.items.append(said)
        return said

    def _tool(self, record: ev.Record, key: int | str, name: str) -> ToolUse:
        if key not in self._tools:
            self._tools[key] = ToolUse(name, None)
            self._say(record, ev.Message("tool")).tools.append(self._tools[key])
        return self._tools[key]


def _is_shown(message: ev.Message) -> bool:
    """A call that failed before it said anything is only a highlight."""
    return bool(not message.unfinished or message.text or message.reasoning or message.calls)


def _finish(
    use: ToolUse, record: ev.Record, outcome: str, result: ev.ToolFinished | ev.Message
) -> None:
    use.finished, use.outcome = record.seq, outcome
    use.result, use.images = clipped(result.text, MAX_TOOL_TEXT), result.images
