"""The decision to call the model: with which key and parameters."""

from typing import Any

from turnlog.core.policy import budget
from turnlog.events import ModelRequested
from turnlog.projections.requests import render
from turnlog.projections.session.run import Run
from turnlog.projections.session.size import text_tokens
from turnlog.projections.session.state import SessionState

# These shape an answer, and would spoil a summary or be refused without tools.
_NOT_FOR_SUMMARIES = {
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "stop",
    "thinking",
    "reasoning_effort",
}


def answer_request(state: SessionState) -> ModelRequested:
    run = state.run
    params = dict(run.options.params)
    name, wanted = budget.output_limit(state)
    if wanted is not None:
        params[name] = min(wanted, budget.output_room(state)) if state.known_window else wanted
    if run.thinking is not None:
        params["reasoning_effort"] = run.thinking
    return _request(state, params, None, state.context.tokens)


def summary_request(state: SessionState, span: tuple[int, int]) -> ModelRequested:
    params = {k: v for k, v in state.run.options.params.items() if k not in _NOT_FOR_SUMMARIES}
    params[budget.output_limit(state)[0]] = budget.summary_size(state)
    compaction = state.compaction
    tokens = text_tokens(compaction.summary + compaction.transcript[span[0] : span[1]])
    return _request(state, params, span, tokens)


def best_key(run: Run, keys: tuple[str, ...]) -> str | None:
    """The first that is not cooling, or else the first."""
    return min(keys, key=run.cooling.__contains__, default=None)


def _request(
    state: SessionState, params: dict[str, Any], span: tuple[int, int] | None, tokens: int
) -> ModelRequested:
    run = state.run
    renderer = render.version_for(run.policy)
    return ModelRequested(
        run.model.name,
        render.RENDERERS[renderer].digest(state, run.model.name, params, span),
        renderer,
        params,
        run.key or best_key(run, run.model.keys),
        "summary" if span else "answer",
        span,
        tokens,
    )
