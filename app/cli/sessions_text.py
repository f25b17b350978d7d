"""Messages, events and diffs, for a terminal."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

import msgspec
from rich.text import Text

from turnlog import events as ev
from turnlog.cli.text import counted, dollars, harmless, one_line
from turnlog.projections.excerpts import line_diff, message_text
from turnlog.projections.request_diff import Change

HEAD_LINES, TAIL_LINES, LINE = 14, 6, 100
STYLES = {
    "completed": "green",
    "running": "cyan",
    "waiting": "yellow",
    "interrupted": "yellow",
    "aborted": "yellow",
    "failed": "red",
    "system": "magenta",
    "user": "cyan",
    "assistant": "green",
    "tool": "yellow",
}
_FAMILY_STYLES = {"run": "bold", "input": "cyan", "model": "green", "tool": "yellow"}
_PARTS = {
    "model": "the model",
    "param": "parameter {}",
    "system": "the system prompt's section {}",
    "tool": "tool {}",
    "message": "{} message",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def styled(*parts: str | tuple[str, str]) -> Text:
    """Each part is made harmless, whoever wrote it."""
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((harmless(text), style) for text, style in pairs))


def when(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def shortened(lines: list[str], full: bool) -> list[str]:
    """Both ends, since that is where a long result has its heading and its error."""
    text = "\n".join(lines)
    head = "\n".join(lines[:HEAD_LINES])[: HEAD_LINES * LINE]
    tail = "\n".join(lines[-TAIL_LINES:])[-TAIL_LINES * LINE :]
    hidden = len(text) - len(head) - len(tail)
    if full or hidden < 2 * LINE:
        return lines
    return f"{head}\n… {hidden:,} characters not shown; see --full …\n{tail}".split("\n")


def block(title: Text, text: str, full: bool) -> Text:
    lines = shortened(text.split("\n"), full) if text else []
    return Text("\n").join([title, *(styled(f"  {line}") for line in lines), Text()])


def message_block(message: dict[str, Any], note: str, full: bool) -> Text:
    role = message["role"]
    notes = " · ".join(filter(None, (note, message.get("tool_call_id"))))
    title = styled((role, f"bold {STYLES[role]}"), (f"  {one_line(notes)}" if notes else "", "dim"))
    return block(title, message_text(message), full)


def diff_lines(lines: Iterable[str]) -> list[Text]:
    return [styled((f"  {line}", _DIFF_STYLES.get(line[:1], "dim"))) for line in lines]


def change_lines(changes: Iterable[Change], full: bool) -> Iterator[Text]:
    """Under the event that made them."""
    for (seq, event, reason), made in groupby(changes, lambda c: (c.seq, c.event, c.reason)):
        yield styled((f"\n#{seq} {event}", "bold"), (reason and f"  {one_line(reason)}", "dim"))
        for brief, alike in groupby(made, lambda c: c.change == "removed" and not full):
            if brief:
                lines = [one_line(f"removed {_what(c)}: {c.before}", 76) for c in alike]
                yield from (styled((f"  {line}", "red")) for line in shortened(lines, full))
                continue
            for change in alike:
                yield styled(f"  {change.change} {_what(change)}")
                lines = shortened(line_diff(change.before or "", change.after or ""), full)
                yield from diff_lines(lines)


def _what(change: Change) -> str:
    what = _PARTS[change.part].format(one_line(change.name))
    return what if change.source in (None, change.seq) else f"{what} #{change.source}"


def event_line(record: ev.Record, width: int, detail: str | None = None) -> Text:
    style = _FAMILY_STYLES.get(record.type.partition(".")[0], "magenta")
    if record.type.endswith(("failed", "aborted")):
        style = "bold red"
    elif isinstance(record.event, ev.ModelDelta):
        style = "dim"
    clock = f"{datetime.fromtimestamp(record.time / 1000):%H:%M:%S.%f}"[:-3]
    return styled(
        (f"{record.seq:>5} {clock} ", "dim"),
        (f"{record.type:<19} ", style),
        one_line(describe(record.event) if detail is None else detail, max(width - 40, 20)),
    )


def describe(event: ev.Event) -> str:
    match event:
        case ev.RunStarted():
            return f"{event.id} with {', '.join(model.name for model in event.options.models)}"
        case ev.RunResumed():
            return f"with {', '.join(model.name for model in event.options.models)}"
        case ev.InputAdded() | ev.InputQueued():
            return event.text + "".join(f" [image {image.name}]" for image in event.images)
        case ev.PromptBuilt():
            named = {"sections": event.sections, "tools": event.tools}
            listed = {k: ", ".join(p.name for p in v) for k, v in named.items() if v is not None}
            return "; ".join(f"{kind}: {names or 'none'}" for kind, names in listed.items())
        case ev.ModelRequested():
            summary = ", for a summary" if event.span else ""
            return f"{event.model}, about {counted(event.estimated_tokens, 'token')}{summary}"
        case ev.ModelDelta():
            said = msgspec.json.encode(event.text).decode()
            return said if event.kind == "text" else f"{event.name or event.kind} {said}"
        case ev.ModelResponded():
            return f"{spent(event)} · {_said(event.text, event.calls)}"
        case ev.ModelFailed() | ev.RunFailed() | ev.RunAborted() | ev.RunStopping():
            return f"{event.cause}: {event.message}"
        case ev.AttemptStarted():
            wait = f", in {event.delay:.3g} s" if event.delay else ""
            return f"{event.action} after {event.cause}, with {event.model}{wait}"
        case ev.ToolStarted():
            return event.name
        case ev.ToolProgressed():
            return event.text
        case ev.ToolFinished():
            return f"{event.name} {event.outcome}: {event.text}"
        case ev.RepairApplied():
            return f"{event.rule}: {event.reason}"
        case ev.CompactionFinished() | ev.CompactionImported():
            return event.summary
        case ev.MessageImported(message):
            return f"{message.role}: {_said(message.text, message.calls)}"
        case ev.CallImported(call):
            return f"{call.model} {call.cause or ''} {call.message}"
        case ev.LogRedacted():
            return f"{counted(len(event.digests), 'event')} rewritten"
    return ", ".join(f"{name} {value}" for name, value in _stored(event).items())


def spent(event: ev.CallEnded) -> str:
    if event.usage is None:
        return "usage not reported"
    cost = "cost unknown" if event.cost is None else dollars(event.cost)
    return f"{event.usage.prompt:,} in, {event.usage.output:,} out, {cost}"


def _said(text: str, calls: Iterable[ev.ToolCall]) -> str:
    return " ".join([text, *(f"→ {call.name} {call.arguments}" for call in calls)])


def _stored(event: ev.Event) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(event))
    return fields
