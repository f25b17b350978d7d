"""Renderer 1: OpenAI's chat form."""

import base64
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw

from turnlog.events import Image, Message, ModelRequested, Thinking, ToolSpec
from turnlog.projections.requests.request import Blobs, Request
from turnlog.projections.session import wording
from turnlog.projections.session.context import Context
from turnlog.projections.session.state import SessionState

_encode = msgspec.json.Encoder().encode


class _Work:
    """What has been encoded and hashed of one context, so that neither is done twice."""

    def __init__(self, context: Context) -> None:
        self.messages: list[Raw] = []
        self.digests: list[bytes] = []  # each rolls on from the one before
        self.prompt_changed(context)

    def prompt_changed(self, context: Context) -> None:
        tools = [_tool(spec) for spec in context.tools.values()]
        self.system = [Raw(_encode(message)) for message in _system(context)]
        self.tools = Raw(_encode(tools)) if tools else None
        self.prompt_digest = sha256(_encode((self.system, self.tools))).digest()

    def messages_changed(self, first: int) -> None:
        del self.messages[first:], self.digests[first:]


def request(state: SessionState, requested: ModelRequested, blobs: Blobs | None = None) -> Request:
    """The request that `requested` stands for, given the state just before or after it."""
    if requested.span is not None:
        messages = _summary_messages(state, requested.span)
        return Request(requested.model, messages, None, requested.params)
    context = state.context
    work = _work(context)
    messages = work.system + work.messages
    if blobs and context.images:
        for at, entry in enumerate(context.entries, len(work.system)):
            if entry.message.images:
                messages[at] = Raw(_encode(chat_message(entry.message, blobs)))
    return Request(requested.model, messages, work.tools, requested.params)


def digest(
    state: SessionState, model: str, params: dict[str, Any], span: tuple[int, int] | None = None
) -> str:
    """Covers all of a request. It hashes only the messages that are new since the last one."""
    if span is not None:
        content = _encode(_summary_messages(state, span))
    else:
        work = _work(state.context)
        digests = work.digests
        for message in work.messages[len(digests) :]:
            link = sha256(digests[-1] if digests else b"")
            link.update(message)
            digests.append(link.digest())
        content = work.prompt_digest + (digests[-1] if digests else b"")
    return sha256(_encode((model, params)) + content).hexdigest()


def chat_messages(context: Context, blobs: Blobs | None = None) -> list[dict[str, Any]]:
    """The system prompt and the messages, in OpenAI's chat form."""
    return _system(context) + [chat_message(entry.message, blobs) for entry in context.entries]


def chat_message(message: Message, blobs: Blobs | None = None) -> dict[str, Any]:
    """Without its bytes in `blobs`, an image's URL is its key."""
    text = _sendable(message.text)
    if message.role == "tool":
        content = text if text.strip() else wording.EMPTY_RESULT
        return {"role": "tool", "tool_call_id": message.call_id, "content": content}
    if message.role == "user":
        if not message.images:
            return {"role": "user", "content": text}
        parts: list[dict[str, Any]] = [{"type": "text", "text": text}] if text.strip() else []
        return {"role": "user", "content": parts + [_image(i, blobs) for i in message.images]}
    reply: dict[str, Any] = {"role": "assistant", "content": text if text.strip() else None}
    if message.thinking:
        reply["thinking_blocks"] = [_thinking(block) for block in message.thinking]
    elif message.reasoning:
        reply["reasoning_content"] = _sendable(message.reasoning)
    if message.calls:
        reply["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **(call.extra or {}),
            }
            for call in message.calls
        ]
    return reply


def _sendable(text: str) -> str:
    return text.replace("\0", wording.NUL_SUBSTITUTE)


def _image(image: Image, blobs: Blobs | None) -> dict[str, Any]:
    url = f"blob:{image.blob}"
    if blobs and image.blob in blobs:
        url = f"data:{image.media_type};base64,{base64.b64encode(blobs[image.blob]).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _thinking(block: Thinking) -> dict[str, str]:
    if block.redacted:
        return {"type": "redacted_thinking", "data": block.redacted}
    return {"type": "thinking", "thinking": block.text, "signature": block.signature}


def _tool(spec: ToolSpec) -> dict[str, Any]:
    function = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    return {"type": "function", "function": function}


def _system(context: Context) -> list[dict[str, Any]]:
    system = context.system
    return [{"role": "system", "content": _sendable(system)}] if system.strip() else []


def _work(context: Context) -> _Work:
    """Brings it up to date, by encoding only what is new or was edited."""
    work = context.rendered.get(_Work)
    if not isinstance(work, _Work):
        work = context.rendered[_Work] = _Work(context)
    for entry in context.entries[len(work.messages) :]:
        work.messages.append(Raw(_encode(chat_message(entry.message))))
    return work


def _summary_messages(state: SessionState, span: tuple[int, int]) -> list[Raw]:
    compaction = state.compaction
    prompt = wording.summary_prompt(compaction.summary, compaction.transcript[span[0] : span[1]])
    return [
        Raw(_encode({"role": "system", "content": wording.SUMMARY_INSTRUCTIONS})),
        Raw(_encode({"role": "user", "content": _sendable(prompt)})),
    ]
