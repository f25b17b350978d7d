"""A stream of chat completion chunks. litellm gives every provider's reply this form too."""

import json
from typing import Any

import msgspec

from turnlog.events import ModelResponded, Thinking, Tokens
from turnlog.events.codec import clean_text
from turnlog.events.deltas import REASONING, TEXT
from turnlog.projections.protocols.chat.chunks import (
    EXTRA_FIELDS,
    CallFragment,
    Chunk,
    Delta,
    TextChunk,
    ThinkingFragment,
    tokens_of,
)
from turnlog.projections.protocols.chat.request import DETAIL_TEXTS
from turnlog.projections.protocols.reply import (
    UNREADABLE,
    Call,
    ErrorEvent,
    Reader,
    load,
    string,
)
from turnlog.projections.protocols.writing import Json, listed

GAVE_UP = ("error", "abort", "network_error", "insufficient_system_resource")  # finish reasons

_decode = msgspec.json.Decoder(Chunk).decode
_decode_text = msgspec.json.Decoder(TextChunk).decode


class ChatReader(Reader):
    protocol = "chat"
    finishes = {"model_length": "length"}  # Mistral's
    failures = {"content_filter": "content_filter", **dict.fromkeys(GAVE_UP, "stream_cut")}

    def __init__(self) -> None:
        super().__init__()
        self._call_at: dict[int | None, Call] = {}
        self._unsigned: list[str] = []
        self._details: list[dict[str, list[str]]] = []  # the pieces of each item's long fields
        self._has_labels = False

    def plain_text(self, payload: bytes) -> str | None:
        return _decode_text(payload).choices[0].delta.content if self._has_labels else None

    def add_event(self, payload: bytes) -> None:
        if payload.strip() == b"[DONE]":
            self.done = True
            return
        try:
            chunk = _decode(payload)
        except UNREADABLE:
            chunk = self._with_unknown_fields(load(payload))
        if chunk.error or chunk.object == "error":
            raise ErrorEvent(payload)
        self.add(chunk)

    def add(self, chunk: Chunk) -> None:
        """Raises CallFailedError if the reply outgrows a limit."""
        if not self.id:
            self.id, self.served_by = chunk.id or "", chunk.model or ""
        self._has_labels = bool(self.id)
        self.usage = chunk.usage or self.usage
        self.tier = chunk.service_tier or self.tier
        for choice in chunk.choices or ():
            if choice.index:  # an alternative reply
                continue
            if choice.delta is not None:
                self._add_delta(choice.delta)
            self.finish = choice.finish_reason or self.finish

    def add_detail(self, detail: Json) -> None:
        """Joins OpenRouter's `reasoning_details` from their fragments."""
        self.count_json(detail)
        if not (self.items and _goes_on(self.items[-1], detail)):
            self.add_item({})
            self._details.append({})
        item = self.items[-1]
        for key, value in detail.items():
            if value and key in (*DETAIL_TEXTS, "data"):
                self._details[-1].setdefault(key, []).append(string(value))
            if value or key not in item:
                item[key] = value

    def tokens(self, usage: Json) -> Tokens | None:
        return tokens_of(usage)

    def complete(self, reply: ModelResponded) -> ModelResponded:
        start = 0
        for item, fields in zip(self.items, self._details, strict=True):
            for key, pieces in fields.items():
                item[key] = text = clean_text("".join(pieces))
                if key in DETAIL_TEXTS and reply.reasoning.startswith(text, start):
                    item[key] = [start, start := start + len(text)]
        return reply

    def _with_unknown_fields(self, chunk: Any) -> Chunk:
        known = Delta.__struct_fields__
        for choice in chunk.get("choices") or ():
            if delta := choice.get("delta"):
                self.keep(delta, known)
                choice["delta"] = {key: delta[key] for key in known if key in delta}
        return msgspec.convert(chunk, Chunk, strict=False)

    def _add_delta(self, delta: Delta) -> None:
        reasoning = delta.reasoning_content or delta.reasoning
        for detail in delta.reasoning_details or ():
            self.add_detail(detail)
            if not reasoning:
                self.add_piece(REASONING, string(detail.get("text") or detail.get("summary")))
        if reasoning:
            self.add_piece(REASONING, reasoning)
        if content := delta.content or delta.refusal:
            self._add_content(TEXT, content)
        for block in delta.thinking_blocks or ():
            self._add_thinking(block)
        for fragment in delta.tool_calls or ():
            self._add_fragment(fragment)

    def _add_content(self, part: int, content: Any) -> None:
        """Text, or the lists of parts that Mistral and Databricks stream."""
        for each in listed(content):
            if isinstance(each, str):
                self.add_piece(part, each)
            elif each.get("type") in ("thinking", "reasoning"):
                inner = each.get("thinking") or each.get("summary") or each.get("text")
                self._add_content(REASONING, inner or "")
            elif isinstance(text := each.get("text", each.get("refusal")), str):
                self.add_piece(part, text)
            else:
                self.keep(each)

    def _add_fragment(self, fragment: CallFragment) -> None:
        name = fragment.function.name if fragment.function else None
        arguments = (fragment.function.arguments if fragment.function else None) or ""
        call = self._call_at.get(fragment.index)
        if call is None or _is_another(call, fragment, name):
            if not (name or arguments or fragment.id):
                return
            call = self._call_at[fragment.index] = self.add_call()
        new_name = clean_text(name) if name and not call.name else None
        if fragment.id and not call.id:
            self.count(len(fragment.id))
            call.id = fragment.id
        call.name = call.name or name or ""
        for key in EXTRA_FIELDS:
            if (value := getattr(fragment, key)) and value != call.extra.get(key):
                self.count_json(value)
                call.extra[key] = value
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        self.add_piece(call.part, text, new_name)

    def _add_thinking(self, block: ThinkingFragment) -> None:
        """A signature closes a block. It comes alone, with the last text, or with all the text."""
        if block.data:
            self.count(len(block.data))
            self.add_thinking(Thinking(redacted=clean_text(block.data)))
        elif block.signature:
            text = "".join(self._unsigned)
            last = block.thinking if block.thinking and block.thinking != text else ""
            self.count(len(last) + len(block.signature))
            self.add_thinking(Thinking(clean_text(text + last), clean_text(block.signature)))
            self._unsigned.clear()
        elif block.thinking:
            self.count(len(block.thinking))
            self._unsigned.append(block.thinking)


def _is_another(call: Call, fragment: CallFragment, name: str | None) -> bool:
    """Some servers give all their calls one index, or none."""
    if not (name and call.name):
        return False
    if fragment.id:
        return fragment.id != call.id
    return name != call.name or (fragment.index is None and not call.id)


def _goes_on(item: Json, detail: Json) -> bool:
    """Whether a fragment belongs to the detail before it. A signature closes one."""
    for key in ("type", "index", "id"):
        if None not in (item.get(key), detail.get(key)) and item[key] != detail[key]:
            return False
    if detail.get("data"):
        return bool(detail.get("id")) and detail["id"] == item.get("id")
    return not (item.get("signature") and (detail.get("text") or detail.get("signature")))
