"""Messages in OpenAI's chat form, as the start of a session."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnlog.core.prompt.images.load import load_images
from turnlog.events import Message, Thinking, ToolCall
from turnlog.events.errors import InputError
from turnlog.projections.protocols.chat.chunks import EXTRA_FIELDS
from turnlog.projections.protocols.gemini import signatures


class _Url(msgspec.Struct):
    url: str


class _Part(msgspec.Struct):
    type: Literal["text", "image_url", "refusal"]
    text: str = ""
    refusal: str = ""
    image_url: _Url | str | None = None


class _Signed(msgspec.Struct, kw_only=True):
    extra_content: Any = None
    provider_specific_fields: Any = None


class _Function(_Signed):
    name: str
    arguments: str | dict[str, Any] | None = None


class _Call(_Signed):
    function: _Function
    id: str | None = None


class _Thinking(msgspec.Struct):
    thinking: str = ""
    signature: str = ""
    data: str = ""


class _Message(_Signed):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    thinking_blocks: list[_Thinking] | None = None
    reasoning: Any = None
    refusal: Any = None
    # The log has no place for the rest.
    name: Any = None
    audio: Any = None
    function_call: Any = None
    images: Any = None
    reasoning_details: Any = None
    reasoning_items: Any = None


_NOT_KEPT = ("audio", "function_call", "images", "reasoning_details", "reasoning_items")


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
    left_out: set[str] = set()
    for message in parsed:
        content = message.content
        parts = content if isinstance(content, list) else [_Part("text", content or "")]
        urls = [p.image_url for p in parts if p.image_url]
        loaded = load_images([url if isinstance(url, str) else url.url for url in urls])
        texts = [part.text or part.refusal for part in parts]
        text = "\n".join(filter(None, texts + loaded.notes))
        left_out.update(field for field in _NOT_KEPT if getattr(message, field))
        if message.name and message.role != "tool":  # a result's call has the name
            left_out.add("name")
        if loaded.images and message.role not in ("user", "tool"):
            left_out.add("image_url")
        if message.role == "system" or message.role == "developer":
            history.system = "\n\n".join(filter(None, (history.system, text)))
        elif message.role == "assistant":
            history.messages.append(_reply(message, text, model, left_out))
        else:
            history.blobs |= loaded.blobs
            call_id = (message.tool_call_id or "").partition(signatures.IN_ID)[0]
            history.messages.append(Message(message.role, text, loaded.images, call_id=call_id))
    if left_out:
        names = ", ".join(sorted(left_out))
        warnings.warn(f"history= leaves out what the log has no place for: {names}", stacklevel=2)
    return history


def _reply(message: _Message, text: str, model: str, left_out: set[str]) -> Message:
    calls = [_call(call, model) for call in message.tool_calls or ()]
    thinking = [
        Thinking(block.thinking, block.signature, block.data)
        for block in message.thinking_blocks or ()
    ]
    signature = signatures.signature_in(_extra(message))
    if signature and not any(signatures.signature_in(call.extra or {}) for call in calls):
        if calls:  # Gemini signs a reply's first call
            extra = signatures.signed(calls[0].extra or {}, signature, model)
            calls[0] = replace(calls[0], extra=extra)
        elif signatures.is_native(model):
            thinking.append(Thinking(signature=signature))
        else:
            left_out.add("thought_signature")
    return Message(
        "assistant",
        text or _if_text(message.refusal),
        calls=tuple(calls),
        reasoning=message.reasoning_content or _if_text(message.reasoning),
        thinking=tuple(thinking),
        model=model,
    )


def _call(call: _Call, model: str) -> ToolCall:
    call_id, _, in_id = (call.id or "").partition(signatures.IN_ID)
    extra = _extra(call)
    signature = signatures.signature_in(extra) or signatures.signature_in(_extra(call.function))
    if signature := signature or in_id:
        extra = signatures.signed(extra, signature, model)
    return ToolCall(call_id, call.function.name, _as_text(call.function.arguments), extra or None)


def _extra(holder: _Signed) -> dict[str, Any]:
    """As plain JSON, so that it is the same in memory and in the log."""
    given = {key: value for key in EXTRA_FIELDS if (value := getattr(holder, key))}
    return msgspec.json.decode(msgspec.json.encode(given, enc_hook=str), type=dict[str, Any])


def _if_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _as_text(arguments: str | dict[str, Any] | None) -> str:
    return (
        arguments if isinstance(arguments, str) else msgspec.json.encode(arguments or {}).decode()
    )
