"""A model that says what a script says, through the real runner and with no network."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from turnlog.core.models.catalog import ModelSettings
from turnlog.core.models.transport import Endpoint
from turnlog.events import Cause, ModelFailed, ModelResponded, Tokens, ToolCall, codec
from turnlog.events.deltas import FIRST_CALL, REASONING, TEXT, Piece
from turnlog.projections.requests.request import Request
from turnlog.projections.session.size import BYTES_PER_TOKEN


@dataclass(frozen=True)
class Call:
    """A tool call. Arguments given as text are sent as they are, valid or not."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""


@dataclass(frozen=True)
class Fail:
    """A failed call, after streaming `text`."""

    cause: Cause
    message: str = "a scripted failure"
    text: str = ""
    status: int | None = None
    retry_after: float | None = None


Step = str | Call | Reply | Fail


class ScriptedModel:
    """Pass it to `Agent` in place of a model's name.

    The script is a step, a list of steps, or a function from each request to its step. Usage is
    counted at four bytes a token, and priced if `settings` has prices.
    """

    def __init__(
        self,
        script: Step | Iterable[Step] | Callable[[dict[str, Any]], Step],
        *,
        name: str = "scripted/model",
        settings: ModelSettings | None = None,
        delay: float = 0.0,
    ) -> None:
        self.name, self.settings = name, settings
        self.requests: list[dict[str, Any]] = []
        self._delay = delay  # seconds before each word
        script = [script] if isinstance(script, Step) else script
        steps = iter(() if callable(script) else script)
        ended = Fail("bad_request", "the script has no more steps")
        self._next = script if callable(script) else lambda request: next(steps, ended)

    async def prepare(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def stream(
        self, request: Request, endpoint: Endpoint
    ) -> AsyncGenerator[list[Piece] | ModelResponded | ModelFailed]:
        self.requests.append(request.as_dict())
        step = self._next(self.requests[-1])
        reply = _as_reply(step)
        if isinstance(step, Fail):
            failure = ModelFailed(step.cause, step.message, step.status, step.retry_after)
            codec.check(failure, "the script's step")
        calls = tuple(
            ToolCall(
                call.id or f"call_{len(request.messages)}_{len(self.requests)}_{index}",
                call.name,
                call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments),
            )
            for index, call in enumerate(reply.calls)
        )
        for call in calls:
            codec.check(call, "the script's step")
        pieces: list[Piece] = [(REASONING, word, None) for word in _words(reply.reasoning)]
        pieces += [(TEXT, word, None) for word in _words(reply.text)]
        pieces += [(FIRST_CALL + i, call.arguments, call.name) for i, call in enumerate(calls)]
        for piece in pieces:
            await asyncio.sleep(self._delay)
            yield [piece]
        if isinstance(step, Fail):
            yield failure
            return
        read = sum(map(len, request.messages)) + len(request.tools or b"")
        written = sum(len(text.encode()) for _, text, _ in pieces)
        yield ModelResponded(
            "tool_calls" if calls else "stop",
            text=reply.text,
            reasoning=reply.reasoning,
            calls=calls,
            usage=Tokens(read // BYTES_PER_TOKEN, -(-written // BYTES_PER_TOKEN)),
        )


def _as_reply(step: Step) -> Reply:
    if isinstance(step, Reply):
        return step
    if isinstance(step, Call):
        return Reply(calls=[step])
    return Reply(step if isinstance(step, str) else step.text)


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)
