"""The parts of a conversation, independent of any provider."""

from typing import Any, Literal

from turnlog.events.base import Value


class Image(Value, frozen=True):
    """A reference to bytes that the database holds once."""

    blob: str  # SHA-256 of the bytes, in hex
    media_type: str
    name: str = ""


class SkippedImage(Value, frozen=True):
    name: str
    reason: str


class ToolCall(Value, frozen=True):
    id: str  # the provider's, which may be empty or reused
    name: str
    arguments: str  # as the model wrote them, which may not be JSON
    extra: dict[str, Any] | None = None  # what the provider wants back, such as a signature
    masked: bool = False  # a secret was taken out of the arguments, so the call is not run


class Thinking(Value, frozen=True):
    """A block of reasoning that only the model that signed it will accept back."""

    text: str = ""
    signature: str = ""
    redacted: str = ""


class Message(Value, frozen=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    thinking: tuple[Thinking, ...] = ()
    model: str = ""  # which model wrote an assistant message
    call_id: str = ""  # which call a tool message answers
    is_error: bool = False
    unfinished: bool = False  # an imported reply that was aborted or failed


class ToolSpec(Value, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    idempotent: bool = False
    approval: bool = False


class Section(Value, frozen=True):
    """A named part of the system prompt."""

    name: str
    text: str
