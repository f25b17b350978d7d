"""Reads OpenAI's server-sent events, in which each `data:` line is one chunk."""

import json
from codecs import BOM_UTF8

import msgspec

from turnlog.core.models.assembler import Assembler
from turnlog.core.models.chunks import Chunk
from turnlog.core.models.errors import failures
from turnlog.core.models.errors.classify import classify
from turnlog.core.models.errors.failures import MAX_ERROR_BYTES, CallFailedError
from turnlog.events import ModelFailed

MAX_LINE_BYTES = 32 * 2**20
MAX_STREAM_LINES = 4_000_000  # ends a stream of chunks that hold nothing

_decode = msgspec.json.Decoder(Chunk).decode
UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)


class Lines:
    """Splits bytes into whole lines, in linear time however long one is."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._unfinished = bytearray()
        self._count = 0

    def feed(self, data: bytes) -> list[bytes]:
        lines = data.split(b"\n")
        rest = lines.pop()
        if lines and self._unfinished:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest
        if len(self._unfinished) > MAX_LINE_BYTES:
            message = f"{self._host} sent a line of more than {MAX_LINE_BYTES >> 20} MiB"
            raise CallFailedError(ModelFailed("limit", message, permanent=True))
        self._count += len(lines)
        if self._count > MAX_STREAM_LINES:
            raise CallFailedError(failures.too_large(MAX_STREAM_LINES, "lines"))
        return lines


class ChatStream:
    """Feeds an assembler from bytes, however they are split. Faults raise CallFailedError."""

    def __init__(self, assembler: Assembler, host: str) -> None:
        self.done = False
        self._assembler = assembler
        self._host = host
        self._lines = Lines(host)
        self._stray = bytearray()  # lines that no event stream has
        self._is_stream = False

    def feed(self, data: bytes) -> None:
        for line in self._lines.feed(data):
            if line and not self.done:
                self._read_line(line)

    def close(self) -> None:
        self.feed(b"\n")
        if self._stray and not self._is_stream:
            raise self._not_a_stream()

    def _read_line(self, line: bytes) -> None:
        if not line.startswith(b"data:"):
            self._read_other_line(line)
            return
        self._is_stream = True
        data = line[5:]
        try:
            chunk = _decode(data)
        except UNREADABLE:
            if data.strip() in (b"[DONE]", b""):
                self.done = bool(data.strip())
                return
            chunk = self._decode_leniently(data.decode(errors="replace"))
        if chunk.error or chunk.object == "error":
            raise CallFailedError(classify(None, data[:MAX_ERROR_BYTES].decode(errors="replace")))
        self._assembler.add(chunk)

    def _decode_leniently(self, data: str) -> Chunk:
        """msgspec refuses half an emoji, which the standard library lets through."""
        try:
            return msgspec.convert(json.loads(data), Chunk, strict=False)
        except UNREADABLE:
            raise CallFailedError(failures.malformed(self._host, data)) from None

    def _read_other_line(self, line: bytes) -> None:
        if line.startswith(BOM_UTF8 + b"data:"):
            self._read_line(line.removeprefix(BOM_UTF8))
        elif line.startswith(b"error:"):  # older llama.cpp
            raise CallFailedError(classify(None, line[6:MAX_ERROR_BYTES].decode(errors="replace")))
        elif not self._is_stream and not line.startswith((b":", b"event:", b"id:", b"retry:")):
            self._stray += line.strip()[:MAX_ERROR_BYTES]
            if len(self._stray) >= MAX_ERROR_BYTES:
                raise self._not_a_stream()

    def _not_a_stream(self) -> CallFailedError:
        body = self._stray.decode(errors="replace")
        return CallFailedError(failures.not_a_stream(self._host, body))
