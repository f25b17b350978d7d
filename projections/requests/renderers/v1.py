"""Renderer 1: OpenAI's chat form."""

from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw

from turnlog.events import ModelRequested
from turnlog.projections.protocols.chat.request import chat_message, chat_system, chat_tool
from turnlog.projections.protocols.writing import FOR_LITELLM, Blobs, own_name, sendable
from turnlog.projections.requests.request import Request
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
        tools = [chat_tool(spec) for spec in context.tools.values()]
        self.system = [Raw(_encode(message)) for message in chat_system(context.system)]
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
    return chat_system(context.system) + [
        chat_message(entry.message, blobs) for entry in context.entries
    ]


def body(state: SessionState, requested: ModelRequested, blobs: Blobs | None) -> bytes | None:
    if state.run.model.transport != "direct":
        return None
    sent = request(state, requested, blobs)
    fields = {"stream_options": {"include_usage": True}, **sent.params}
    fields |= sent.params.get("extra_body") or {}
    fields = {key: value for key, value in fields.items() if key not in FOR_LITELLM}
    fields |= {"model": own_name(sent.model), "messages": sent.messages}
    if sent.tools is not None:
        fields["tools"] = sent.tools
    return _encode(fields | {"stream": True})


def summary_prompt(state: SessionState, span: tuple[int, int]) -> str:
    compaction = state.compaction
    return wording.summary_prompt(compaction.summary, compaction.transcript[span[0] : span[1]])


def _work(context: Context) -> _Work:
    """Brings it up to date, by encoding only what is new or was edited."""
    work = context.rendered.get(_Work)
    if not isinstance(work, _Work):
        work = context.rendered[_Work] = _Work(context)
    for entry in context.entries[len(work.messages) :]:
        work.messages.append(Raw(_encode(chat_message(entry.message))))
    return work


def _summary_messages(state: SessionState, span: tuple[int, int]) -> list[Raw]:
    return [
        Raw(_encode({"role": "system", "content": wording.SUMMARY_INSTRUCTIONS})),
        Raw(_encode({"role": "user", "content": sendable(summary_prompt(state, span))})),
    ]
