"""The decision to call the model: with which key and parameters."""

from typing import Any

from turnlog.core.policy import budget
from turnlog.events import ModelRequested
from turnlog.projections.protocols import schemas
from turnlog.projections.protocols.thinking import BUDGETS, LEVELS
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
    if (level := _level(run)) is not None:
        params["reasoning_effort"] = level
    if run.options.output_schema is not None and (shape := _answer_format(state)):
        params.setdefault("response_format", shape)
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


def nearest_levels(wanted: str | None, offered: tuple[str, ...]) -> list[str]:
    """The levels on offer: those below the wanted one, nearest first, and then the rest."""
    known = [level for level in LEVELS if level in offered]
    rank = LEVELS.index(wanted) if wanted in LEVELS else 0
    return [level for level in reversed(known) if LEVELS.index(level) < rank] + known


def _level(run: Run) -> str | None:
    """What to ask of this model, so that it thinks as nearly as it can as much as was wanted."""
    level, model = run.thinking, run.model
    if level == "off":
        can_think = model.levels or (model.protocol and "no_thinking" not in model.traits)
        level = "none" if can_think and run.policy >= 2 else None
    if level is None or run.policy < 2 or model.transport == "local":
        return level
    if isinstance(level, str) and level.isdecimal():
        if model.protocol == "gemini" or (
            model.protocol == "anthropic" and "no_budget" not in model.traits
        ):
            return level
        tokens = int(level)
        level = next((name for name in ("low", "medium") if tokens <= BUDGETS[name]), "high")
    if level in model.levels or level not in LEVELS or not model.levels:
        return level
    thinking = tuple(each for each in model.levels if each != "none")
    return nearest_levels(level, thinking or model.levels)[0]


def _answer_format(state: SessionState) -> dict[str, Any] | None:
    """The provider's own schema mode, where it has one. The prompt asks for the schema anyway."""
    run, demands = state.run, state.demands
    schema = run.options.output_schema or {}
    # Elsewhere it keeps the model from calling tools, so it waits for an answer that did not fit.
    is_due = not state.context.tools or "schema_with_tools" in demands or run.output_retries
    if "schema" not in demands or "no_schema" in demands or not is_due:
        return None
    closed = schemas.closed(schema)
    if run.model.protocol == "anthropic":
        wanted = closed and {"schema": closed}
    elif run.model.protocol == "gemini" or "schema_with_tools" not in demands:
        wanted = {"schema": schema}
    elif schema.get("type") != "object":  # OpenAI takes no other
        return None
    else:
        is_strict = bool(closed and schemas.requires_all(closed))
        wanted = {"schema": closed if is_strict else schema, "strict": is_strict}
    return {"type": "json_schema", "json_schema": {"name": "answer", **wanted}} if wanted else None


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
