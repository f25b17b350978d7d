"""Sessions as trajectories in ATIF, the Agent Trajectory Interchange Format."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import IO, Any

import msgspec

from turnlog import events as ev
from turnlog.events.base import iso_time
from turnlog.projections.session.usage import Usage, count_call, count_tokens
from turnlog.projections.transcript.steps import Step, Steps, ToolUse
from turnlog.store import read
from turnlog.store.database import Database
from turnlog.store.writing.appender import Session

SCHEMA = "ATIF-v1.8"
Json = dict[str, Any]


def write_atif(
    db: Database, sessions: Sequence[Session], parents: Mapping[str, str], stream: IO[bytes]
) -> None:
    """A line for each trajectory. A sub-agent's session stands inside its parent's."""
    children: dict[str | None, list[Session]] = {}
    for session in sessions:
        children.setdefault(parents.get(session.name), []).append(session)
    ours = version("turnlog")

    def trajectory(session: Session) -> tuple[Json, Steps]:
        steps = Steps(read.records(db, session, deltas=False), session.forked_at)
        inner = [trajectory(child) for child in children.get(session.name, ())]
        callers: dict[str, list[Json]] = {}
        for made, child in inner:
            for key in {run.started.parent.call for run in child.runs if run.started.parent}:
                callers.setdefault(key, []).append({"trajectory_id": made["trajectory_id"]})
        made = _trajectory(session.name, steps, callers, ours)
        return made | _given(subagent_trajectories=[each for each, _ in inner] or None), steps

    for session in children.get(None, ()):
        stream.write(msgspec.json.encode(trajectory(session)[0]) + b"\n")


def _trajectory(name: str, steps: Steps, callers: Mapping[str, list[Json]], ours: str) -> Json:
    usage = Usage()
    for step in steps.steps:
        if step.counted:
            count_call(usage)
            if step.ending:
                count_tokens(usage, step.ending.usage, step.ending.cost)
    made = [
        {"step_id": number, **_step(step, step.seq <= steps.forked_at, callers)}
        for number, step in enumerate(steps.steps, 1)
    ] or [{"step_id": 1, "source": "system", "message": ""}]  # the format demands a step
    metrics = _given(total_cost_usd=usage.cost and round(usage.cost, 12), total_steps=len(made))
    if usage.unreported_calls < usage.calls:
        metrics["total_prompt_tokens"] = usage.input + usage.cache_read + usage.cache_write
        metrics["total_cached_tokens"] = usage.cache_read
        metrics["total_completion_tokens"] = usage.output
    metrics["extra"] = {"usage": usage}
    tools = [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
        }
        for t in steps.tools.values()
    ]
    return {
        "schema_version": SCHEMA,
        "session_id": name,
        "trajectory_id": name,
        "agent": _given(
            name=steps.imported.format if steps.imported else "turnlog",
            version="unknown" if steps.imported else ours,
            model_name=next((step.model for step in steps.steps if step.model), None),
            tool_definitions=tools or None,
        ),
        "steps": made,
        "final_metrics": metrics,
    }


def _step(step: Step, inherited: bool, callers: Mapping[str, list[Json]]) -> Json:
    extra = _given(seq=step.seq, run=step.run, images=step.images or None)
    if step.compaction:
        extra["context_management"] = {"type": "compaction", "boundary": "replace"}
    if step.request and step.request.purpose == "summary":
        extra["purpose"] = "summary"
    if isinstance(step.ending, ev.ModelFailed):
        extra["error"] = {"cause": step.ending.cause, "message": step.ending.message}
    uses = list(zip(_call_ids(step.tools), step.tools, strict=True))
    results = [
        _given(
            source_call_id=call_id,
            content=use.result,
            subagent_trajectory_ref=callers.get(use.key),
            extra={"outcome": use.outcome},
        )
        for call_id, use in uses
        if use.result is not None or use.key in callers
    ]
    return _given(
        timestamp=iso_time(step.time),
        source=step.source,
        message=step.text,
        model_name=step.model or None,
        reasoning_effort=step.request.params.get("reasoning_effort") if step.request else None,
        reasoning_content=step.reasoning or None,
        tool_calls=[
            {"tool_call_id": key, "function_name": use.call.name, "arguments": use.arguments}
            for key, use in uses
        ]
        or None,
        observation={"results": results} if results else None,
        metrics=_metrics(step.ending) if step.counted and step.ending else None,
        is_copied_context=inherited or None,
        extra=extra,
    )


def _call_ids(uses: Sequence[ToolUse]) -> Iterator[str]:
    """A provider may leave ids empty or repeat them."""
    seen = {""}
    for use in uses:
        yield use.key if use.call.id in seen else use.call.id
        seen.add(use.call.id)


def _metrics(ending: ev.CallEnded) -> Json | None:
    used = ending.usage
    if used is None:
        return None
    return _given(
        prompt_tokens=used.prompt,
        cached_tokens=used.cache_read,
        completion_tokens=used.output,
        cost_usd=ending.cost,
        extra={"cache_write_tokens": used.cache_write, "reasoning_tokens": used.reasoning},
    )


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
