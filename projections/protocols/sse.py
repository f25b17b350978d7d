"""Reads server-sent events, in which each `data:` line is one event."""

from codecs import BOM_UTF8

from turnlog.events import ModelFailed
from turnlog.projections.protocols.reply import (
    CallFailedError,
    ErrorEvent,
    NotAStream,
    Reader,
    too_large,
)

MAX_LINE_BYTES = 32 * 2**20
MAX_STREAM_LINES = 4_000_000  # ends a stream of chunks that hold nothing
MAX_ERROR_BYTES = 64 * 1024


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
        if rest:
            self._unfinished += rest
            if len(self._unfinished) > MAX_LINE_BYTES:
                message = f"{self._host} sent a line of more than {MAX_LINE_BYTES >> 20} MiB"
                raise CallFailedError(ModelFailed("limit", message, permanent=True))
        self._count += len(lines)
        if self._count > MAX_STREAM_LINES:
            raise CallFailedError(too_large(MAX_STREAM_LINES, "lines"))
        return lines


class EventStream:
    """Feeds a reader from bytes, however they are split. Raises CallFailedError or StreamError."""

    def __init__(self, reader: Reader, host: str) -> None:
        self._reader = reader
        self._lines = Lines(host)
        self._stray = bytearray()  # lines that no event stream has
        self._is_stream = False

    def feed(self, data: bytes) -> None:
        payloads = []
        for line in self._lines.feed(data):
            if not line:
                continue
            if line[:5] == b"data:":
                payloads.append(line[5:])
            elif line[:6] == b"event:":
                continue
            elif line.startswith(BOM_UTF8 + b"data:"):
                payloads.append(line[len(BOM_UTF8) + 5 :])
            elif line.startswith(b"error:"):  # older llama.cpp
                self._read(payloads)
                if not self._reader.done:
                    raise ErrorEvent(line[6:])
            elif not (self._is_stream or payloads):
                self._note_stray(line)
            elif line.startswith((b"{", b"[")):  # Gemini's errors come bare, even in mid-stream
                self._stray = bytearray(line)
            elif self._stray and len(self._stray) < MAX_ERROR_BYTES:
                self._stray += line.strip()[:MAX_ERROR_BYTES]
        self._read(payloads)

    def close(self) -> None:
        self.feed(b"\n")
        if self._stray and not self._is_stream:
            raise NotAStream(bytes(self._stray))
        if b'"error"' in self._stray and not self._reader.done:
            raise ErrorEvent(bytes(self._stray))

    def _read(self, payloads: list[bytes]) -> None:
        if payloads and not self._reader.done:
            self._is_stream = True
            self._reader.read(payloads)

    def _note_stray(self, line: bytes) -> None:
        if not line.startswith((b":", b"id:", b"retry:")):
            self._stray += line.strip()[:MAX_ERROR_BYTES]
            if len(self._stray) >= MAX_ERROR_BYTES:
                raise NotAStream(bytes(self._stray))
