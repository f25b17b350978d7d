"""Where to cut a context, and how much of what is cut one summary call reads."""

from typing import Literal

from turnlog.core.policy import budget
from turnlog.events import CompactionStarted
from turnlog.projections.session import wording
from turnlog.projections.session.size import text_tokens
from turnlog.projections.session.state import SessionState

MIN_PIECE = 200  # characters
_FRAMING_TOKENS = text_tokens(wording.SUMMARY_INSTRUCTIONS) + 50


def plan(
    state: SessionState, reason: Literal["threshold", "overflow", "manual"]
) -> CompactionStarted | None:
    """None if a summary would gain nothing."""
    context = state.context
    entries, asked_for = context.entries, reason == "manual"
    count = _cut_point(state, may_take_all=asked_for)
    fresh = sum(entry.tokens for entry in entries[:count] if entry.id != context.summary_id)
    worth_it = context.grew_since_summary if asked_for else fresh * 20 >= context.message_tokens
    return CompactionStarted(reason, count, context.tokens) if fresh and worth_it else None


def _cut_point(state: SessionState, *, may_take_all: bool) -> int:
    """The longest tail within budget that does not begin inside a batch."""
    entries, allowed = state.context.entries, budget.kept_tail(state)
    cut = len(entries) if may_take_all else 0
    tail = 0
    for at in reversed(range(1, len(entries))):
        tail += entries[at].tokens
        if cut and tail > allowed:
            break
        if entries[at].message.role != "tool":
            cut = at
    return cut


def next_piece(state: SessionState) -> tuple[int, int]:
    """As much of the transcript as fits beside the summary so far and the one to be written."""
    compaction = state.compaction
    transcript, start = compaction.transcript, compaction.done
    room = (state.window - budget.summary_size(state)) / state.context.measurement.density
    tokens = int((room - text_tokens(compaction.summary) - _FRAMING_TOKENS) * 0.8)
    size = tokens * len(transcript) // max(text_tokens(transcript), 1)
    size = max(min(size, compaction.longest_piece or size), MIN_PIECE)
    end = start + size
    if end >= len(transcript):
        return start, len(transcript)
    return start, transcript.rfind("\n", start + size // 2, end) + 1 or end
