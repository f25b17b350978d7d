"""A session as steps, the same for our own runs and imported history, for other tools' formats."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from turnlog import events as ev


@dataclass(slots=True)
class ToolUse:
    call: ev.ToolCall
    key: str  # how a sub-agent's run names it
    owned: bool = False  # this session ran it, or closed it
    started: int | None = None
    ended: int | None = None
    outcome: str = "unknown"
    result: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """Both formats want an object, which a model does not always write."""
        text = self.call.arguments
        try:
            parsed = msgspec.json.decode(text or "{}")
        except (msgspec.DecodeError, RecursionError):
            parsed = None
        return parsed if isinstance(parsed, dict) else {"raw": text}


@dataclass(slots=True)
class Step:
    seq: int
    time: int
    run: str | None
    source: Literal["system", "user", "agent"]
    text: str = ""
    images: int = 0
    compaction: bool = False
    # The rest is an agent's.
    counted: bool = False  # a call that is this session's spend
    model: str = ""
    provider: str = ""
    request: ev.ModelRequested | None = None
    ending: ev.CallEnded | None = None  # None while it is open
    ended: int | None = None
    reasoning: str = ""
    tools: list[ToolUse] = field(default_factory=list)


@dataclass(slots=True)
class Run:
    started: ev.RunStarted
    time: int
    owned: bool
    ended: int = 0  # or its latest event
    ending: ev.Event | None = None


class Steps:
    """Events up to `forked_at` are inherited: they give steps, but no spend."""

    def __init__(self, records: Iterable[ev.Record], forked_at: int) -> None:
        self.steps: list[Step] = []
        self.runs: list[Run] = []
        self.tools: dict[str, ev.ToolSpec] = {}  # all that the model was ever offered
        self.imported: ev.SessionImported | None = None
        self.forked_at = forked_at
        self._agent: dict[int, Step] = {}
        self._latest: Step  # call of our own, which the machine puts before its ending and tools
        self._providers: dict[str, str] = {}
        self._unanswered: dict[str, tuple[Step, ToolUse]] = {}
        for record in records:
            self._see_run(record)
            self._see(record)

    def _see_run(self, record: ev.Record) -> None:
        event, owned = record.event, record.seq > self.forked_at
        if isinstance(event, ev.RunStarted):
            self.runs.append(Run(event, record.time, owned))
        if record.run is None or not self.runs or record.type.startswith("log."):
            return
        run = self.runs[-1]
        if isinstance(event, ev.RunResumed) and owned and not run.owned:
            run.time, run.owned = record.time, True
        elif isinstance(event, ev.RunCompleted | ev.RunFailed | ev.RunAborted):
            run.ending = event
        run.ended = record.time

    def _see(self, record: ev.Record) -> None:
        owned = record.seq > self.forked_at
        match record.event:
            case ev.RunStarted(options=options) | ev.RunResumed(options=options):
                self._providers = {model.name: model.provider for model in options.models}
            case ev.PromptBuilt(sections=sections, tools=tools):
                self.tools |= {tool.name: tool for tool in tools or ()}
                if sections:
                    self._add(record, "system", "\n\n".join(section.text for section in sections))
            case ev.InputAdded(text=text, images=images):
                self._add(record, "user", text).images = len(images)
            case ev.CompactionFinished(summary=summary) | ev.CompactionImported(summary=summary):
                self._add(record, "system", summary).compaction = True
            case ev.ModelRequested() as request:
                step = self._add(record, "agent")
                step.counted, step.model, step.request = owned, request.model, request
                step.provider, self._latest = self._providers.get(step.model, ""), step
            case ev.CallEnded() as ending:
                step = self._latest
                step.ending, step.ended = ending, record.time
                step.text, step.reasoning = ending.text, ending.reasoning
                if isinstance(ending, ev.ModelResponded):
                    keys = (f"{record.run}-{record.seq}-{at}" for at in range(len(ending.calls)))
                    step.tools = list(map(ToolUse, ending.calls, keys))
            case ev.ToolStarted(index=index):
                use = self._latest.tools[index]
                use.started, use.owned = record.time, owned
            case ev.ToolFinished(index=index, outcome=outcome, text=text):
                use = self._latest.tools[index]
                use.ended, use.outcome, use.result = record.time, outcome, text
                use.owned = self._latest.counted
            case ev.SessionImported() as imported:
                self.imported = imported
            case ev.MessageImported() as imported:
                self._imported_message(record, imported)
            case ev.CallImported(call=call, replaces=None):
                _set_call(self._add(record, "agent"), call, owned)
            case ev.CallImported(call=call, replaces=int(seq)) if seq in self._agent:
                _set_call(self._agent[seq], call, self._agent[seq].counted)

    def _imported_message(self, record: ev.Record, event: ev.MessageImported) -> None:
        message, owned = event.message, record.seq > self.forked_at
        if message.role == "tool" and message.call_id in self._unanswered:
            step, use = self._unanswered.pop(message.call_id)
            use.started, use.ended, use.result = (
                use.started or step.ended,
                record.time,
                message.text,
            )
            use.outcome = "error" if message.is_error else "ok"
        elif message.role != "assistant":
            source: Literal["user", "system"] = "user" if message.role == "user" else "system"
            self._add(record, source, message.text).images = len(message.images)
        else:
            step = self._add(record, "agent", message.text)
            step.model, step.reasoning, step.ended = message.model, message.reasoning, record.time
            if event.call:
                _set_call(step, event.call, owned)
            counts = owned and bool(event.sources) and not event.copy
            outcome = "skipped" if message.unfinished else "unknown"
            for at, call in enumerate(message.calls):
                use = ToolUse(call, f"{record.seq}-{at}", counts, outcome=outcome)
                step.tools.append(use)
                self._unanswered[call.id] = step, use

    def _add(
        self, record: ev.Record, source: Literal["system", "user", "agent"], text: str = ""
    ) -> Step:
        step = Step(record.seq, record.time, record.run, source, text)
        self.steps.append(step)
        if source == "agent":
            self._agent[record.seq] = step
        return step


def _set_call(step: Step, call: ev.ImportedCall, counted: bool) -> None:
    step.counted, step.model, step.provider = counted, call.model, call.provider
    step.ended = step.ended or step.time
    step.time = call.started or step.time
    if call.cause:
        step.ending = ev.ModelFailed(call.cause, call.message, usage=call.usage, cost=call.cost)
    else:
        step.ending = ev.CallEnded(usage=call.usage, cost=call.cost)
