"""Turns one reply's chunks into pieces and an ending, in the same way for both transports."""

import json
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnlog.core.models.chunks import (
    EXTRA_FIELDS,
    CallFragment,
    Chunk,
    ThinkingFragment,
    tokens_of,
)
from turnlog.core.models.errors.failures import CallFailedError, too_large
from turnlog.events import ModelFailed, ModelResponded, Thinking, ToolCall
from turnlog.events.codec import clean_text
from turnlog.events.deltas import FIRST_CALL, REASONING, TEXT, Piece

MAX_REPLY_CHARACTERS = 16_000_000
MAX_REPLY_PIECES = 1_000_000
MAX_CALLS = 1_000
MAX_THINKING_BLOCKS = 10_000
GAVE_UP = ("error", "abort", "network_error", "insufficient_system_resource")  # finish reasons


class _Call(Struct):
    part: int
    id: str = ""
    name: str = ""
    extra: dict[str, Any] = {}

    def is_followed_by(self, fragment: CallFragment, name: str | None) -> bool:
        """Some servers give all their calls one index, or none."""
        if not (name and self.name):
            return False
        if fragment.id:
            return fragment.id != self.id
        return name != self.name or (fragment.index is None and not self.id)


class Assembler:
    def __init__(self) -> None:
        self.finish: str | None = None
        self.usage: dict[str, Any] | None = None
        self._id = self._served_by = ""
        self._new: list[Piece] = []
        self._parts: list[list[str]] = [[], []]
        self._characters = self._pieces = 0
        self._halves: dict[int, str] = {}  # by part: the first half of a split emoji
        self._calls: list[_Call] = []
        self._call_at: dict[int | None, _Call] = {}
        self._unsigned: list[str] = []
        self._thinking: list[Thinking] = []

    def add(self, chunk: Chunk) -> None:
        """Raises CallFailedError if the reply outgrows a limit."""
        if not self._id:
            self._id, self._served_by = chunk.id or "", chunk.model or ""
        if chunk.usage:
            self.usage = chunk.usage
        for choice in chunk.choices or ():
            if choice.index:  # an alternative reply
                continue
            if (delta := choice.delta) is not None:
                if text := delta.reasoning_content or delta.reasoning:
                    self._add_piece(REASONING, text)
                if text := delta.content or delta.refusal:
                    self._add_piece(TEXT, text)
                for block in delta.thinking_blocks or ():
                    self._add_thinking(block)
                for fragment in delta.tool_calls or ():
                    self._add_call(fragment)
            if choice.finish_reason:
                self.finish = choice.finish_reason

    def take(self, last: bool = False) -> list[Piece]:
        """The pieces since the last take. At the end, halves that stayed alone are replaced."""
        if last:
            for part in self._halves:
                self._parts[part].append("\ufffd")
                self._new.append((part, "\ufffd", None))
            self._halves.clear()
        pieces, self._new = self._new, []
        return pieces

    def ending(self, failure: ModelFailed | None = None) -> ModelResponded | ModelFailed:
        # Usage from before the finish counts only a part of the reply.
        raw_usage = _clean_json(self.usage) if self.finish and self.usage else None
        usage = tokens_of(raw_usage) if raw_usage else None
        # Each of these replaces the one before, so only the last counts.
        labels = self._id, self._served_by, self.finish or "", str(raw_usage or "")
        if self._characters + sum(map(len, labels)) > MAX_REPLY_CHARACTERS:
            return replace(failure or too_large(MAX_REPLY_CHARACTERS, "characters"), usage=usage)
        if failure := failure or self._failure():
            return replace(failure, usage=usage, raw_usage=raw_usage)
        finish = clean_text(self.finish or "")
        return ModelResponded(
            finish="tool_calls" if finish == "stop" and self._calls else finish,
            text="".join(self._parts[TEXT]),
            reasoning="".join(self._parts[REASONING]),
            calls=tuple(
                ToolCall(
                    clean_text(call.id),
                    clean_text(call.name),
                    "".join(self._parts[call.part]),
                    _clean_json(call.extra) if call.extra else None,
                )
                for call in self._calls
            ),
            thinking=tuple(self._thinking),
            usage=usage,
            raw_usage=raw_usage,
            response_id=clean_text(self._id),
            served_by=clean_text(self._served_by),
        )

    def _failure(self) -> ModelFailed | None:
        if self.finish == "content_filter":
            return ModelFailed("content_filter", "the provider's content filter stopped the reply")
        if self.finish in GAVE_UP:
            return ModelFailed("stream_cut", f"the provider gave up on the reply: {self.finish}")
        if not (any(self._parts) or self._calls or self.finish == "length"):
            return ModelFailed("stream_cut", "the stream ended without any content")
        if not self.finish:
            return ModelFailed("stream_cut", "the stream ended before the reply was finished")
        return None

    def _count(self, characters: int) -> None:
        """Whatever the reply keeps passes here first."""
        self._characters += characters
        self._pieces += 1
        if self._characters > MAX_REPLY_CHARACTERS:
            raise CallFailedError(too_large(MAX_REPLY_CHARACTERS, "characters"))
        if self._pieces > MAX_REPLY_PIECES:
            raise CallFailedError(too_large(MAX_REPLY_PIECES, "pieces"))

    def _add_piece(self, part: int, text: str, name: str | None = None) -> None:
        if self._halves or not text.isascii():
            text = self._halves.pop(part, "") + text
            if "\ud800" <= text[-1:] <= "\udbff":
                text, self._halves[part] = text[:-1], text[-1]
            text = clean_text(text)
        if text or name:
            self._count(len(text) + len(name) if name else len(text))
            self._parts[part].append(text)
            self._new.append((part, text, name))

    def _add_call(self, fragment: CallFragment) -> None:
        name = fragment.function.name if fragment.function else None
        arguments = (fragment.function.arguments if fragment.function else None) or ""
        call = self._call_at.get(fragment.index)
        if call is None or call.is_followed_by(fragment, name):
            if not (name or arguments or fragment.id):
                return
            if len(self._calls) == MAX_CALLS:
                raise CallFailedError(too_large(MAX_CALLS, "tool calls"))
            call = self._call_at[fragment.index] = _Call(FIRST_CALL + len(self._calls))
            self._calls.append(call)
            self._parts.append([])
        new_name = clean_text(name) if name and not call.name else None
        if fragment.id and not call.id:
            self._count(len(fragment.id))
            call.id = fragment.id
        call.name = call.name or name or ""
        for key in EXTRA_FIELDS:
            if (value := getattr(fragment, key)) and value != call.extra.get(key):
                self._count(len(str(value)))
                call.extra[key] = value
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        self._add_piece(call.part, text, new_name)

    def _add_thinking(self, block: ThinkingFragment) -> None:
        """A signature closes a block. It comes alone, with the last text, or with all the text."""
        if (block.data or block.signature) and len(self._thinking) == MAX_THINKING_BLOCKS:
            raise CallFailedError(too_large(MAX_THINKING_BLOCKS, "blocks of thinking"))
        if block.data:
            self._count(len(block.data))
            self._thinking.append(Thinking(redacted=clean_text(block.data)))
        elif block.signature:
            text = "".join(self._unsigned)
            last = block.thinking if block.thinking and block.thinking != text else ""
            self._count(len(last) + len(block.signature))
            self._thinking.append(Thinking(clean_text(text + last), clean_text(block.signature)))
            self._unsigned.clear()
        elif block.thinking:
            self._count(len(block.thinking))
            self._unsigned.append(block.thinking)


def _clean_json(value: dict[str, Any]) -> dict[str, Any]:
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        value = json.loads(clean_text(json.dumps(value, ensure_ascii=False)))
    return value
