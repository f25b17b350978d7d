"""A stretch of the transcript as the viewer shows it: clipped turns, with highlights between."""

from collections.abc import Sequence
from operator import attrgetter

import msgspec

from turnlog import events as ev
from turnlog.projections.transcript.highlights import Highlight, highlight
from turnlog.projections.transcript.steps import Step, ToolUse, Transcript

MAX_TEXT = 12_000
MAX_TOOL_TEXT = 4_000


class Clipped(msgspec.Struct, frozen=True, gc=False):
    text: str
    omitted: int  # characters after it, which the event itself holds


class ToolCard(msgspec.Struct):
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
    tools: list[ToolCard] = []
    model: str = ""
    usage: ev.Tokens | None = None
    cost: float | None = None
    void: bool = False  # a failed call's partial output, which the model does not see again


def conversation(records: Sequence[ev.Record]) -> list[Turn | Highlight]:
    """The turns and highlights of a stretch, which may start anywhere."""
    # A later correction of a reply's usage is left out, so that it reads the same on every page.
    transcript = Transcript(each for each in records if type(each.event) is not ev.CallImported)
    items: list[Turn | Highlight] = [
        *(_step_turn(step) for step in transcript.steps if _is_shown(step)),
        *map(_step_turn, transcript.orphans),
        *(_step_turn(step, "queued") for step in transcript.queued.values()),
        *filter(None, map(highlight, records)),
    ]
    return sorted(items, key=attrgetter("seq"))


def turn(seq: int, time: int, message: ev.Message, uses: Sequence[ToolUse] = ()) -> Turn:
    """A message as a turn. Without `uses`, none of its tool calls has begun."""
    return Turn(
        seq,
        time,
        message.role,
        _clipped(message.text),
        _clipped(message.reasoning),
        message.images,
        [_card(use, message.role == "tool") for use in uses or map(ToolUse, message.calls)],
        message.model,
        void=message.unfinished,
    )


def _is_shown(step: Step) -> bool:
    """A summary, and a call that failed before it said anything, are only highlights."""
    if step.kind not in ("user", "assistant") or (step.call and step.call.for_summary):
        return False
    message = step.message
    return bool(not message.unfinished or message.text or message.reasoning or message.calls)


def _step_turn(step: Step, role: str | None = None) -> Turn:
    shown = turn(step.end_seq, step.end_time, step.message, step.tools)
    shown.role = role or shown.role
    if step.call and (ending := step.call.ending):
        shown.usage, shown.cost = ending.usage, ending.cost
    return shown


def _card(use: ToolUse, is_orphan: bool) -> ToolCard:
    arguments = None if is_orphan else _clipped(use.call.arguments, MAX_TOOL_TEXT)
    result = use.repeated_result or use.result
    if result is None:
        return ToolCard(use.call.name, arguments, use.start_seq, result=Clipped(use.progress, 0))
    text = _clipped(result.text, MAX_TOOL_TEXT)
    return ToolCard(
        use.call.name, arguments, use.start_seq, result.seq, result.outcome, text, result.images
    )


def _clipped(text: str, limit: int = MAX_TEXT) -> Clipped:
    return Clipped(text, 0) if len(text) <= limit else Clipped(text[:limit], len(text) - limit)
