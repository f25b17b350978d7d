"""How a model's window is shared out. Every share scales with it, down to about 1,000 tokens."""

from typing import Any

from turnlog.projections.session.size import Measurement
from turnlog.projections.session.state import SessionState

MAX_RESERVE = 20_000
MAX_KEPT = 20_000
MAX_SUMMARY = 8_192
MAX_RESULT = 100_000
MIN_OUTPUT = 64
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens")


def output_limit(state: SessionState) -> tuple[str, int | None]:
    """The parameter that limits a reply, and what the user or the provider wants it to be."""
    params: dict[str, Any] = state.run.options.params
    for name in OUTPUT_LIMITS:
        if isinstance(params.get(name), int):
            return name, params[name]
    return OUTPUT_LIMITS[0], state.run.model.max_tokens


def threshold(state: SessionState) -> int:
    """The size past which a context is compacted, to leave room for the reply."""
    window = state.window
    reserve = max(output_limit(state)[1] or 0, min(MAX_RESERVE, window // 5))
    return window - min(reserve, window // 2)


def output_room(state: SessionState) -> int:
    """Some providers refuse a request whose input and output limit together pass the window."""
    context, refusal = state.context, state.run.overflow
    counted = refusal.prompt_tokens if refusal and state.run.policy >= 2 else None
    if counted and context.measurement == Measurement(counted, context.estimate):
        return max(state.window - counted, MIN_OUTPUT)  # the provider counted this very input
    return max(state.window - context.tokens * 21 // 20, MIN_OUTPUT)


def summary_size(state: SessionState) -> int:
    return max(min(state.window // 8, MAX_SUMMARY), MIN_OUTPUT)


# The rest are in estimated tokens, the unit of a context's entries.


def message_room(state: SessionState) -> int:
    context = state.context
    window = int(state.window / context.measurement.density)
    return max(window - context.system_tokens - context.tool_tokens, window // 4)


def kept_tail(state: SessionState) -> int:
    return min(MAX_KEPT, message_room(state) // 4, state.context.message_tokens // 3)


def result_size(state: SessionState, results_in_batch: int) -> int:
    room = message_room(state)
    return min(MAX_RESULT, room * 3 // 10, room // 2 // results_in_batch)
