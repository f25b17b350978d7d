"""A stream of Gemini's generateContent API."""

import json
from functools import partial
from hashlib import sha256
from itertools import accumulate, islice
from typing import Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from turnlog.events import ModelResponded, Tokens
from turnlog.events.deltas import REASONING, TEXT
from turnlog.projections.protocols.reply import ErrorEvent, Reader, count_at, load, string
from turnlog.projections.protocols.writing import Json


class _Strict(Struct, gc=False, forbid_unknown_fields=True, rename="camel"):
    pass


class _Part(_Strict):
    text: str


class _Content(_Strict):
    parts: tuple[_Part]
    role: str = ""


class _Candidate(_Strict):
    content: _Content
    index: Literal[0] = 0


class _TextChunk(_Strict):
    candidates: tuple[_Candidate]
    usage_metadata: Raw = Raw()  # the chunk with the finish has the one that counts
    model_version: Raw = Raw()
    response_id: Raw = Raw()
    create_time: Raw = Raw()


_decode_text = msgspec.json.Decoder(_TextChunk).decode
_OF_A_CHUNK = ("candidates", "usageMetadata", "modelVersion", "responseId", "createTime")
_OF_A_CANDIDATE = ("content", "index", "finishReason", "finishMessage")
_FILTERS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "ESCALATION"),
    *("PUP_LIMITED_DISABLED", "blocked"),
)
_DISCARDED = (
    *("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"),
    *("MALFORMED_RESPONSE", "NO_IMAGE"),
)


class GeminiReader(Reader):
    protocol = "gemini"
    finishes = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
    failures = {
        **dict.fromkeys(_FILTERS, "content_filter"),
        **dict.fromkeys(_DISCARDED, "no_answer"),
        **dict.fromkeys(("OTHER", "IMAGE_OTHER"), "stream_cut"),
        "MISSING_THOUGHT_SIGNATURE": "bad_transcript",
    }

    def __init__(self) -> None:
        super().__init__()
        self._edges: list[int] | None = None  # of the last item's pieces, if it is plain text
        self._is_parted = False  # a part of another kind has come since the last text

    def plain_text(self, payload: bytes) -> str | None:
        if self._edges is None or self.finish or self._is_parted:
            return None
        text = _decode_text(payload).candidates[0].content.parts[0].text
        return None if self._halves else text

    def add_texts(self, texts: list[str]) -> None:
        assert self._edges is not None
        super().add_texts(texts)
        self._edges += islice(accumulate(map(len, texts), initial=self._edges[-1]), 1, None)

    def add_event(self, payload: bytes) -> None:
        chunk = load(payload)
        if chunk.get("error"):
            raise ErrorEvent(payload)
        self.id = string(chunk.get("responseId")) or self.id
        self.served_by = string(chunk.get("modelVersion")) or self.served_by
        if usage := chunk.get("usageMetadata"):
            self.usage, self.tier = usage, string(usage.get("serviceTier")).lower()
        if reason := (chunk.get("promptFeedback") or {}).get("blockReason"):
            self.finish, self.detail = "blocked", string(reason)
        self.keep(chunk, _OF_A_CHUNK)
        for candidate in chunk.get("candidates") or ():
            if candidate.get("index"):  # an alternative reply
                continue
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._add_part(part)
            self.keep(candidate, _OF_A_CANDIDATE)
            if (
                finish := string(candidate.get("finishReason"))
            ) and self.finish not in self.failures:
                self.finish, self.detail = finish, string(candidate.get("finishMessage"))

    def broke_off(self) -> None:
        """There is no end marker, and a STOP may come in mid-stream."""
        if self.finish == "STOP":
            self.finish = None

    def tokens(self, usage: Json) -> Tokens | None:
        count = partial(count_at, usage)
        prompt, read = count("promptTokenCount"), count("cachedContentTokenCount")
        thoughts = count("thoughtsTokenCount")
        fresh = max(0, prompt - read) + count("toolUsePromptTokenCount")
        output = count("candidatesTokenCount") + thoughts
        return Tokens(fresh, output, read, 0, thoughts) if prompt else None

    def complete(self, reply: ModelResponded) -> ModelResponded:
        if reply.raw_usage and count_at(reply.raw_usage, "toolUsePromptTokenCount"):
            return replace(reply, request_tokens=count_at(reply.raw_usage, "promptTokenCount"))
        return reply

    def _add_part(self, part: Json) -> None:
        if self.finish == "STOP" and part.get("text") != "":
            self.finish = None  # it goes on, so another has to come
        if "functionCall" in part:
            self._add_call(part)
        elif text := string(part.get("text")):
            self._add_text(part, text)
            return
        self.count_json(part)
        self.add_item(part)
        self._edges = None
        self._is_parted |= "text" not in part

    def _add_text(self, part: Json, text: str) -> None:
        kind = REASONING if part.get("thought") else TEXT
        if kind == TEXT and self._is_parted:
            self.new_paragraph(TEXT, text)
            self._is_parted = False
        start = self.size(kind)
        self.add_piece(kind, text)
        last = self.items[-1] if self.items else {}
        item = part | {"text": last.get("text")}
        is_like_the_last = item == last and item.keys() <= {"text", "thought"}
        edges = item["text"]
        if not (is_like_the_last and edges and edges[-1] == start):
            edges = item["text"] = [start]
            self.count_json(self.add_item(item))
        edges.append(self.size(kind))
        self._edges = edges if len(item) == 1 else None

    def _add_call(self, part: Json) -> None:
        """Takes out of the part what the call holds."""
        function = part["functionCall"]
        name, arguments = string(function.pop("name")), function.get("args") or {}
        # A result needs an id to be paired by, so a call that has none gets one from its reply.
        place = f"{self.id} {len(self.calls)} {name} {arguments}".encode(errors="replace")
        call_id = string(function.get("id")) or f"call_{sha256(place).hexdigest()[:16]}"
        call = self.add_call(call_id, name)
        self.add_piece(call.part, json.dumps(arguments, ensure_ascii=False))
        function |= {key: "" for key in ("id", "args") if key in function}
        if signature := string(part.pop("thoughtSignature", None)):
            self.count(len(signature))
            call.extra["provider_specific_fields"] = {"thought_signature": signature}
