"""Events of one call to a model."""

from typing import Any, Literal

from turnlog.events.base import Cause, Event, Value
from turnlog.events.content import Parts, Thinking, ToolCall


class Tokens(Value, frozen=True):
    """What a provider reported. The first four are disjoint and add up to all tokens."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0  # a part of output
    cache_write_1h: int = 0  # a part of cache_write

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Rates(Value, frozen=True):
    """US dollars per million tokens. None: not listed."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    reasoning: float | None = None
    search: float | None = None  # dollars for each, if the call made any


class ModelRequested(Event, frozen=True):
    type = "model.requested"
    origin = "policy"

    model: str
    digest: str
    renderer: int
    params: dict[str, Any] = {}
    key: str | None = None  # the name of the key's variable, never its value
    purpose: Literal["answer", "summary"] = "answer"
    span: tuple[int, int] | None = None  # the characters of the transcript that a summary reads
    estimated_tokens: int = 0


class ModelDelta(Event, frozen=True):
    type = "model.delta"

    kind: Literal["text", "reasoning", "tool_call"]
    text: str
    index: int | None = None  # which of the reply's tool calls
    name: str | None = None  # the tool's name, on the piece that brought it


class CallEnded(Event, frozen=True, kw_only=True):
    """Closes a call. It holds all that the deltas said, so that they can be pruned."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Tokens | None = None  # None: not reported
    raw_usage: dict[str, Any] | None = None
    cost: float | None = None  # None: not reported or not priced
    rates: Rates | None = None
    deltas: int = 0
    seal: str = ""
    first_token_ms: int | None = None
    tier: str = ""  # of service, such as flex, unless it was the usual one
    searches: int = 0  # that the provider made on the web
    billed: bool = False  # the cost is the provider's own figure, and not from rates


class ModelResponded(CallEnded, frozen=True):
    type = "model.responded"
    origin = "either"

    finish: str  # stop, tool_calls, length, or the provider's own word
    thinking: tuple[Thinking, ...] = ()
    response_id: str = ""
    served_by: str = ""  # the model's name in the response
    parts: Parts | None = None
    # The request's size, where the usage adds the provider's inner steps to it. 0: unknown.
    request_tokens: int | None = None


class ModelFailed(CallEnded, frozen=True):
    type = "model.failed"
    origin = "either"

    cause: Cause
    message: str
    status: int | None = None
    retry_after: float | None = None  # seconds
    permanent: bool = False  # waiting cannot help, whatever the cause suggests
    window: int | None = None  # the limit that an overflow names
    prompt_tokens: int | None = None  # the size that an overflow names
    thinking_levels: tuple[str, ...] = ()  # the levels that a refusal offers
    demand: str = ""  # what a refusal says that requests need, as a trait of the model
