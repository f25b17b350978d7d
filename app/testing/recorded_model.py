"""A model that gives recorded responses, for as long as it gets the recorded requests."""

from collections import deque
from collections.abc import AsyncGenerator, Callable

from msgspec.structs import replace

from turnlog.agent import Agent
from turnlog.core.models.seam import Endpoint
from turnlog.core.recovery import MAX_RETRY_AFTER
from turnlog.core.result import RunResult
from turnlog.events import ModelFailed, ModelResponded
from turnlog.events.deltas import Piece
from turnlog.projections.excerpts import line_diff, message_text
from turnlog.projections.request import Request
from turnlog.testing.recorded_diff import request_diff
from turnlog.testing.recorded_script import Exchange, Script, Turn

_STOP = ModelFailed("aborted", "the recording ends here")


class RequestChangedError(AssertionError):
    """The first request that differs from the recording."""

    def __init__(self, call: int, seq: int | None, problem: str, diff: str = "") -> None:
        where = f" (event {seq})" if seq else ""
        super().__init__(f"request {call}{where} {problem}\n{diff}".strip())
        self.call, self.seq, self.diff = call, seq, diff


class RecordedModel:
    def __init__(self, script: Script, session: str, normalise: Callable[[str], str]) -> None:
        self.matched = 0
        self.difference: Exception | None = None
        self.last: Exchange  # the one that it served last
        self._script, self._session, self._normalise = script, session, normalise
        self._requests = script.requests()

    def begin(self, turn: Turn, agent: Agent) -> None:
        self._turn, self._agent, self._left = turn, agent, deque(turn.exchanges)

    def end(self, result: RunResult) -> None:
        if self._left and not self.difference:
            why = f"{result.status}: {result.error.message}" if result.error else result.status
            missed = self._left[0]
            problem = f"was not made, since the run {why}"
            self.difference = RequestChangedError(missed.number, missed.seq, problem)

    async def prepare(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def stream(
        self, request: Request, endpoint: Endpoint
    ) -> AsyncGenerator[list[Piece] | ModelResponded | ModelFailed]:
        try:
            ending = None if self.difference else await self._answer(request)
        except Exception as error:  # the runner would take it for the provider's, and retry
            ending, self.difference = None, error
        if isinstance(ending, ModelFailed) and (ending.retry_after or 0) <= MAX_RETRY_AFTER:
            ending = replace(ending, retry_after=None)  # a longer wait was never made
        yield ending or _STOP

    async def _answer(self, request: Request) -> ModelResponded | ModelFailed | None:
        if not self._left:
            if self._turn.cut_short:
                return None
            last = "\n".join(line_diff("", message_text(request.as_dict()["messages"][-1])))
            problem = "is one more than the recorded run made. It ends with:"
            raise RequestChangedError(self.matched + 1, None, problem, last)
        exchange = self.last = self._left.popleft()
        if diff := request_diff(next(self._requests), request, self._normalise):
            raise RequestChangedError(exchange.number, exchange.seq, "has changed", diff)
        self.matched += 1
        for steer in exchange.steers:
            await self._agent.steer(
                self._session, steer.text, images=self._script.raw(steer.images)
            )
        return exchange.ending
