"""A stream of Anthropic's Messages API."""

import json
from contextlib import suppress
from functools import partial
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from turnlog.events import ModelResponded, Thinking, Tokens
from turnlog.events.codec import clean_text
from turnlog.events.deltas import REASONING, TEXT
from turnlog.projections.protocols.reply import (
    UNREADABLE,
    Call,
    ErrorEvent,
    Reader,
    count_at,
    load,
    string,
)
from turnlog.projections.protocols.writing import Json


class _Text(Struct, gc=False, forbid_unknown_fields=True):
    type: Literal["text_delta"]
    text: str


class _TextEvent(Struct, gc=False, forbid_unknown_fields=True):
    type: Literal["content_block_delta"]
    index: int
    delta: _Text


_decode_text = msgspec.json.Decoder(_TextEvent).decode
# The fields of a block that the event holds elsewhere, and so its item does not.
_HELD = {
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
    "tool_use": ("id", "name", "input"),
}
_OF_A_MESSAGE = ("id", "type", "role", "model", "content", "usage", "stop_reason")


class _Block(Struct):
    item: Json
    start: Json  # as it began
    call: Call | None = None
    thinking: int = 0  # its place among the reply's
    streamed: dict[str, list[str]] = {}  # by field
    is_open: bool = True


class AnthropicReader(Reader):
    protocol = "anthropic"
    finishes = {
        "end_turn": "stop",
        "stop_sequence": "stop",
        "tool_use": "stop",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
    }
    failures = {"refusal": "content_filter", "schema_enforcement_failed": "no_answer"}

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, _Block] = {}
        self._writing: int | None = None  # the block that the text now goes to
        self._span: list[int] = []  # of that block
        self._is_parted = False  # a block of another kind has come since the last text
        self._first_usage: Json = {}

    def plain_text(self, payload: bytes) -> str | None:
        if self._writing is None:
            return None
        event = _decode_text(payload)
        return event.delta.text if event.index == self._writing else None

    def add_event(self, payload: bytes) -> None:
        if payload.strip() == b"[DONE]":  # as gateways add
            return
        event = load(payload)
        match event.get("type"):
            case "content_block_delta":
                self._add_delta(event)
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_stop":
                self._stop(self._blocks[event["index"]])
            case "message_start":
                message = event["message"]
                self.id, self.served_by = string(message.get("id")), string(message.get("model"))
                self.usage = self._first_usage = dict(message.get("usage") or {})
                self.keep(message, _OF_A_MESSAGE)
                for index, block in enumerate(message.get("content") or ()):
                    self._start(index, block)
            case "message_delta":
                self._add_ending(event)
            case "message_stop":
                self.done = True
            case "ping":
                pass
            case kind if kind == "error" or (kind is None and event.get("error")):
                raise ErrorEvent(payload)
            case _:
                self.keep(event)

    def tokens(self, usage: Json) -> Tokens | None:
        """With the work that `iterations` lists beside the message's own, such as an advisor's."""
        counts = [tokens_of(each) for each in (usage, *further_work(usage))]
        total = Tokens(*map(sum, zip(*map(astuple, counts), strict=True)))
        return total if total.prompt else None

    def may_be_silent(self) -> bool:
        return self.finish == "end_turn" and not self.size(REASONING)

    def complete(self, reply: ModelResponded) -> ModelResponded:
        self._span[1:] = [self.size(TEXT)]
        if not (reply.usage and reply.raw_usage):
            return reply
        first = tokens_of(self._first_usage).prompt
        return replace(
            reply,
            searches=count_at(reply.raw_usage, "server_tool_use.web_search_requests"),
            request_tokens=first if 0 < first < reply.usage.prompt else None,
        )

    def _add_ending(self, event: Json) -> None:
        for block in self._blocks.values():
            self._stop(block)
        delta = event["delta"]
        self.finish = string(delta.get("stop_reason")) or self.finish
        self.detail = string((delta.get("stop_details") or {}).get("explanation"))
        reported = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
        self.usage = (self.usage or {}) | reported
        self.tier = string(self.usage.get("service_tier"))
        self.keep(delta, ("stop_reason",))
        self.keep(event, ("type", "delta", "usage"))

    def _start(self, index: int, start: Json) -> None:
        kind = string(start["type"])
        if index in self._blocks:
            raise ValueError
        item = {key: value for key, value in start.items() if key not in _HELD.get(kind, ())}
        block = self._blocks[index] = _Block(self.add_item(item), start)
        if kind == "text":
            item["text"] = ""
            self._add_text(index, string(start.get("text")))
        elif kind == "tool_use":
            block.call = self.add_call(string(start.get("id")), string(start["name"]))
        elif kind in _HELD:
            block.thinking = len(self.thinking)
            self.add_thinking(Thinking())
            for field in _HELD[kind]:
                self._add_to(block, field, string(start.get(field)))
        self._is_parted |= kind != "text"
        if len(item) > 1:
            self.count_json(item)

    def _add_delta(self, event: Json) -> None:
        block, delta = self._blocks[event["index"]], event["delta"]
        match block.item["type"], delta["type"]:
            case "text", "text_delta":
                self._add_text(event["index"], string(delta["text"]))
            case "text", "citations_delta":
                self.count_json(delta["citation"])
                block.item["citations"] = block.item.get("citations") or []
                block.item["citations"].append(delta["citation"])
            case "thinking", "thinking_delta":
                self._add_to(block, "thinking", string(delta["thinking"]))
            case "thinking", "signature_delta":
                self._add_to(block, "signature", string(delta["signature"]))
            case _, "input_json_delta" if block.call:
                self.add_piece(block.call.part, string(delta["partial_json"]))
            case _, "input_json_delta":
                self._add_to(block, "input", string(delta["partial_json"]))
            case kind, _ if kind != "text" and kind not in _HELD:
                for field, value in delta.items():  # as a compaction's come
                    if isinstance(value, str) and field != "type":
                        self._add_to(block, field, value)
                    elif value is not None and field != "type":
                        self.count_json(value)
                        block.item[field] = value
            case _:
                self.keep(event)

    def _add_text(self, index: int, text: str) -> None:
        if text and index != self._writing:
            item = self._blocks[index].item
            if item["text"]:  # blocks of text never interleave
                raise ValueError
            self._span[1:] = [self.size(TEXT)]
            if self._is_parted:
                self.new_paragraph(TEXT, text)
            item["text"] = self._span = [self.size(TEXT)]
            self._writing, self._is_parted = index, False
        self.add_piece(TEXT, text)

    def _add_to(self, block: _Block, field: str, text: str) -> None:
        if not text:
            return
        if field == "thinking" and block.item["type"] == "thinking":
            if field not in block.streamed:
                self.new_paragraph(REASONING, text)
            self.add_piece(REASONING, text)
        self.count(len(text), 0 if field == "thinking" else 1)
        block.streamed.setdefault(field, []).append(text)

    def _stop(self, block: _Block) -> None:
        if not block.is_open:
            return
        block.is_open = False
        whole = {field: clean_text("".join(pieces)) for field, pieces in block.streamed.items()}
        block.streamed = {}
        if block.call:
            if not self.size(block.call.part):
                self.add_piece(block.call.part, json.dumps(block.start.get("input") or {}))
        elif block.item["type"] in _HELD:
            fields = (whole.get(field, "") for field in ("thinking", "signature", "data"))
            self.thinking[block.thinking] = Thinking(*fields)
        else:
            if arguments := whole.pop("input", ""):
                with suppress(*UNREADABLE):  # the reply was cut in them
                    block.item["input"] = load(arguments.encode())
            block.item |= whole


def tokens_of(usage: Json) -> Tokens:
    count = partial(count_at, usage)
    output, written = count("output_tokens"), count("cache_creation_input_tokens")
    return Tokens(
        count("input_tokens"),
        output,
        count("cache_read_input_tokens"),
        written,
        min(output, count("output_tokens_details.thinking_tokens")),
        min(written, count("cache_creation.ephemeral_1h_input_tokens")),
    )


def further_work(usage: Json) -> list[Json]:
    """The iterations that the outer figures leave out."""
    iterations = usage.get("iterations")
    return [
        each
        for each in (iterations if isinstance(iterations, list) else ())
        if isinstance(each, dict) and each.get("type") in ("compaction", "advisor_message")
    ]
