"""Watches one call's HTTP beneath litellm, which rewrites statuses and invents what is missing."""

import contextlib
import json
import re
from collections.abc import AsyncIterator
from typing import Any, Literal

import httpx
import msgspec

from turnlog.core.models.errors import failures
from turnlog.core.models.errors.classify import classify
from turnlog.events import ModelFailed
from turnlog.projections.protocols.reply import UNREADABLE, CallFailedError, too_large
from turnlog.projections.protocols.sse import MAX_ERROR_BYTES, Lines

NO_KEY = "turnlog-has-no-key"  # litellm demands a key; this one never leaves
MAX_STREAM_BYTES = 256 * 2**20  # litellm may keep any of them, also those that it never passes on

Count = Literal["prompt", "reasoning"]
# A count of tokens under any provider's name for it, such as input_tokens or thoughtsTokenCount.
_COUNT = rb'(?i)"\w{0,20}(?:%b)\w{0,8}(?:token|eval_count)\w{0,8}"\s{0,8}:\s{0,8}\d'
_COUNTS: dict[Count, re.Pattern[bytes]] = {
    "prompt": re.compile(_COUNT % b"prompt|input"),
    "reasoning": re.compile(_COUNT % b"reasoning|thinking|thought"),
}
_LONGEST_COUNT = 100  # bytes


class _Delta(msgspec.Struct, gc=False):
    reasoning_details: list[dict[str, Any]] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Event(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: dict[str, Any] | None = None
    error: Any = None
    service_tier: str | None = None


_decode = msgspec.json.Decoder(_Event).decode


class Tap(httpx.AsyncBaseTransport):
    def __init__(self, network: httpx.AsyncBaseTransport) -> None:
        self.host = ""
        self.failure: ModelFailed | None = None
        self.ended = False  # the stream ended or broke
        self.is_chat = False  # OpenAI's form, so the next two are the provider's own
        self.finish: str | None = None
        self.usage: dict[str, Any] | None = None
        self.tier = ""
        self.details: list[dict[str, Any]] = []
        self._unreadable: str | None = None
        self._other_body = b""  # the start of a body that is no event stream
        self._counts: set[Count] = set()
        self._tail = b""  # of the last read, since a count may be split between two
        self._network = network
        self._responses: list[httpx.Response] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self.failure:  # litellm would send some refused requests again, edited
            raise CallFailedError(self.failure)
        self.host = request.url.netloc.decode()
        for name in [name for name, value in request.headers.items() if NO_KEY in value]:
            del request.headers[name]
        if request.url.userinfo:  # httpx has made it a header, and aiohttp refuses both
            request.url = request.url.copy_with(userinfo=b"")
        try:
            response = await self._network.handle_async_request(request)
        except ValueError:
            raise self.fail(failures.unsendable()) from None
        except Exception as error:  # httpx's errors, and those of aiohttp that litellm leaves
            raise self.fail(failures.unreachable(self.host, error)) from None
        self._responses.append(response)
        if response.status_code >= 300:
            raise self.fail(await self._refusal(response))
        if _hides_counts(response.headers):
            self._counts.add("prompt")
        # The body is read through `response`, which undoes any compression.
        headers = {k: v for k, v in response.headers.items() if k != "content-encoding"}
        return httpx.Response(response.status_code, headers=headers, content=self._read(response))

    async def release(self) -> None:
        for response in self._responses:
            await response.aclose()

    def fail(self, failure: ModelFailed) -> CallFailedError:
        self.failure = self.failure or failure
        return CallFailedError(failure)

    def seen_failure(self, finished: bool) -> ModelFailed | None:
        if self.failure:
            return self.failure
        if self._unreadable and (self.is_chat or not finished):
            return failures.malformed(self.host, self._unreadable)
        if self._other_body and not finished:
            return failures.not_a_stream(self.host, self._other_body.decode(errors="replace"))
        return None

    def lacks(self, count: Count) -> bool:
        """Whether the tap saw the reply, and no such count of tokens in it."""
        return bool(self._tail) and count not in self._counts

    async def read_along(self, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        """Notes the counts in server-sent events that litellm fetched past the tap."""
        async for event in events:
            self._note_counts(event.data.encode(errors="replace"))
            yield event

    async def _refusal(self, response: httpx.Response) -> ModelFailed:
        if response.status_code < 400:
            return failures.redirected(self.host, response.status_code)
        body = bytearray()
        with contextlib.suppress(httpx.HTTPError):
            async for data in response.aiter_bytes():
                body += data
                if len(body) >= MAX_ERROR_BYTES:
                    break
        text = body[:MAX_ERROR_BYTES].decode(errors="replace")
        return classify(response.status_code, text, response.headers)

    async def _read(self, response: httpx.Response) -> AsyncIterator[bytes]:
        lines, size = Lines(self.host), 0
        kind = response.headers.get("content-type", "")
        is_document = kind.startswith(("text/html", "text/plain", "application/json"))
        try:
            async for data in response.aiter_bytes():
                if (size := size + len(data)) > MAX_STREAM_BYTES:
                    raise CallFailedError(too_large(MAX_STREAM_BYTES, "bytes"))
                self._note_counts(data)
                for line in lines.feed(data):
                    if line.startswith(b"data:"):
                        is_document, self._other_body = False, b""
                        self._note(line[5:].strip())
                if is_document and len(self._other_body) < MAX_ERROR_BYTES:
                    self._other_body += data[:MAX_ERROR_BYTES]
                yield data
        except CallFailedError as error:
            raise self.fail(error.failure) from None
        except httpx.HTTPError:
            self.ended = True
            raise
        self.ended = True

    def _note_counts(self, data: bytes) -> None:
        data = self._tail + data
        self._tail = data[-_LONGEST_COUNT:]
        if b"oken" in data or b"eval_count" in data:  # far quicker than the patterns
            self._counts.update(name for name, count in _COUNTS.items() if count.search(data))

    def _note(self, data: bytes) -> None:
        if data in (b"", b"[DONE]"):
            self.ended = self.ended or bool(data)
            return
        try:
            event = _decode(data)
        except UNREADABLE:
            text = data.decode(errors="replace")
            try:  # msgspec refuses half an emoji
                event = msgspec.convert(json.loads(text), _Event)
            except UNREADABLE:
                self._unreadable = self._unreadable or text
                return
        if event.error:
            self.fail(classify(None, data[:MAX_ERROR_BYTES].decode(errors="replace")))
        if event.choices is not None:
            self.is_chat = True
            self.usage, self.tier = event.usage or self.usage, event.service_tier or self.tier
            for choice in event.choices:
                self.details += (choice.delta and choice.delta.reasoning_details) or ()
                self.finish = choice.finish_reason or self.finish


def _hides_counts(headers: httpx.Headers) -> bool:
    """Bedrock may report its counts in base64 or in a header, where the patterns miss them."""
    is_binary = "amazon.eventstream" in headers.get("content-type", "")
    return is_binary or "x-amzn-bedrock-input-token-count" in headers
