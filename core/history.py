"""Messages in OpenAI's chat form, as the start of a session."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from turnlog.core.images import load_images
from turnlog.events import Message, Thinking, ToolCall
from turnlog.events.errors import InputError


class _Url(msgspec.Struct):
    url: str


class _Part(msgspec.Struct):
    type: Literal["text", "image_url", "refusal"]
    text: str = ""
    refusal: str = ""
    image_url: _Url | str | None = None


class _Function(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Thinking(msgspec.Struct):
    thinking: str = ""
    signature: str = ""
    data: str = ""


class _Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    thinking_blocks: list[_Thinking] | None = None


class History(Struct):
    system: str | None = None
    messages: list[Message] = []
    blobs: dict[str, bytes] = {}


def read_history(given: Sequence[Mapping[str, Any]], model: str) -> History:
    """It need not be valid for a provider: repairs see to that. Replies count as `model`'s."""
    try:
        parsed = msgspec.convert(given, list[_Message], from_attributes=True)
    except msgspec.ValidationError as error:
        raise InputError(f"history is not a list of chat messages: {error}") from None
    history = History()
    for message in parsed:
        content = message.content
        parts = content if isinstance(content, list) else [_Part("text", content or "")]
        urls = [p.image_url for p in parts if p.image_url]
        loaded = load_images([url if isinstance(url, str) else url.url for url in urls])
        texts = [part.text or part.refusal for part in parts]
        text = "\n".join(filter(None, texts + loaded.notes))
        if message.role == "system" or message.role == "developer":
            history.system = "\n\n".join(filter(None, (history.system, text)))
        elif message.role == "assistant":
            history.messages.append(_reply(message, text, model))
        else:
            history.blobs |= loaded.blobs
            call_id = message.tool_call_id or ""
            history.messages.append(Message(message.role, text, loaded.images, call_id=call_id))
    return history


def _reply(message: _Message, text: str, model: str) -> Message:
    return Message(
        "assistant",
        text,
        calls=tuple(
            ToolCall(call.id or "", call.function.name, _as_text(call.function.arguments))
            for call in message.tool_calls or ()
        ),
        reasoning=message.reasoning_content or "",
        thinking=tuple(
            Thinking(block.thinking, block.signature, block.data)
            for block in message.thinking_blocks or ()
        ),
        model=model,
    )


def _as_text(arguments: str | dict[str, Any] | None) -> str:
    return (
        arguments if isinstance(arguments, str) else msgspec.json.encode(arguments or {}).decode()
    )
