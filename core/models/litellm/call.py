"""One call through litellm: its arguments, its stream, and its errors in turnlog's terms."""

from typing import Any

import httpx
import litellm
import msgspec
import openai

from turnlog.core.models.catalog import describe
from turnlog.core.models.errors import failures
from turnlog.core.models.errors.classify import classify
from turnlog.core.models.litellm import tuning
from turnlog.core.models.litellm.chunks import KeptChunks, chunk_of
from turnlog.core.models.litellm.client import Network, client_for
from turnlog.core.models.litellm.quiet import quietly
from turnlog.core.models.litellm.tap import NO_KEY, Tap
from turnlog.core.models.transport import Endpoint
from turnlog.events import ModelFailed
from turnlog.projections.protocols.chat.chunks import Chunk
from turnlog.projections.protocols.chat.stream import GAVE_UP
from turnlog.projections.protocols.gemini import signatures
from turnlog.projections.protocols.reply import CallFailedError
from turnlog.projections.requests.request import Request

_NO_DEADLINE = 7 * 24 * 3600.0  # the runner keeps the deadlines, and None means litellm's own


class Call:
    """Where the tap and litellm disagree on how the call ended, the tap is believed."""

    def __init__(self, network: Network) -> None:
        self._tap = Tap(network.transport)
        self._kept = KeptChunks(self._tap, whole=_has_listeners())
        self._stream: Any = None

    async def start(self, request: Request, endpoint: Endpoint) -> None:
        arguments = _arguments(request, endpoint)
        with quietly():
            tuning.list_model(request.model)
            client = client_for(arguments, self._tap)
            stream = self._stream = await litellm.acompletion(**arguments, client=client)
        # Each of these changes this stream alone.
        stream.chunks = self._kept
        stream.raise_on_model_repetition = lambda: None  # it fails valid replies
        if not self._kept.whole:  # a report for nobody, which walks the history
            stream.logging_obj.refuse_stream_success()
        # For the Responses API litellm connects by itself, and the tap can only read along.
        responses: Any = getattr(stream.completion_stream, "streaming_response", None)
        if hasattr(responses, "stream_iterator") and not self._tap.host:
            responses.stream_iterator = self._tap.read_along(responses.stream_iterator)

    async def read(self) -> Chunk | None:
        """The next chunk, or None at the end."""
        with quietly():
            chunk = await anext(self._stream, None)
        return None if chunk is None else chunk_of(chunk)

    async def close(self) -> None:
        await self._tap.release()
        if self._stream is not None:
            with quietly():
                await self._stream.aclose()

    @property
    def details(self) -> list[dict[str, Any]]:
        """OpenRouter's `reasoning_details`, of which litellm drops some."""
        return self._tap.details

    @property
    def tier(self) -> str:
        return self._tap.tier

    def finish(self) -> str | None:
        if self._tap.is_chat:
            return self._tap.finish
        return getattr(self._stream, "received_finish_reason", None) or getattr(
            self._stream, "intermittent_finish_reason", None
        )

    def usage(self) -> dict[str, Any] | None:
        if self._tap.usage or not self.finish():
            return self._tap.usage
        with quietly():
            return self._kept.reported_usage()

    def failure(self, error: Exception | None) -> ModelFailed | None:
        """What went wrong, given what was raised. The assembler words a cut stream itself."""
        tap, finish = self._tap, self.finish()
        if seen := tap.seen_failure(finished=bool(finish)):
            return seen
        is_cut = finish in GAVE_UP or (tap.ended and not finish)
        if error is None or (is_cut and not isinstance(error, CallFailedError)):
            return None
        failure = _failure_of(error)
        if self._stream is not None and failure.cause in ("unknown", "network"):
            return ModelFailed("stream_cut", failure.message)
        return failure


def _has_listeners() -> bool:
    """Whether the program gave litellm a callback or a cache, which want the whole reply."""
    callbacks = litellm.logging_callback_manager.get_all_callbacks()
    # Gemini's route adds the callback "cache", though there is no cache.
    return bool(litellm.cache) or any(callback != "cache" for callback in callbacks)


def _arguments(request: Request, endpoint: Endpoint) -> dict[str, Any]:
    info = describe(request.model)
    if not info.provider:
        message = f"unknown model {request.model!r}; name its provider, as in openai/NAME"
        raise CallFailedError(ModelFailed("model_not_found", message))
    messages = [msgspec.json.decode(message) for message in request.messages]
    if info.marks_cache and not any(name.startswith("cache_control") for name in request.params):
        _mark_for_caching(messages)
    if signatures.is_native(request.model):
        signatures.sign_texts(messages)
    key = endpoint.key or (NO_KEY if endpoint.api_base and info.key_variables else None)
    api_base = endpoint.api_base
    if api_base and info.provider == "anthropic":  # litellm adds /v1/messages
        api_base = api_base.rstrip("/").removesuffix("/v1")
    arguments = {
        "stream_options": {"include_usage": True},
        **request.params,
        "model": request.model,
        "messages": messages,
        "tools": msgspec.json.decode(request.tools) if request.tools is not None else None,
        "api_base": api_base,
        "api_key": key,
        "stream": True,
        "max_retries": 0,
        "num_retries": 0,
        "timeout": _NO_DEADLINE,
    }
    if endpoint.headers:
        arguments["extra_headers"] = dict(endpoint.headers)
    return arguments


def _mark_for_caching(messages: list[dict[str, Any]]) -> None:
    """Marks the system prompt, the last request's end (to read) and this one's (to write)."""
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    marked = [*messages[-1:], *(messages[at - 1] for at in replies[-1:])]
    marked += [message for message in messages[:1] if message["role"] == "system"]
    for message in marked:
        content = message.get("content")
        in_parts = content and isinstance(content, list) and message["role"] != "tool"
        (message["content"][-1] if in_parts else message)["cache_control"] = {"type": "ephemeral"}


def _failure_of(error: Exception) -> ModelFailed:
    """For a fault that the tap did not see: litellm's own refusal, or a route that skips it."""
    if isinstance(error, CallFailedError):
        return error.failure
    error = getattr(error, "original_exception", None) or error
    text = str(error).partition("Traceback (most recent call last)")[0]
    message = failures.excerpt(text, 500)
    if isinstance(error, litellm.exceptions.UnsupportedParamsError):
        thinking = "reasoning_effort" in text or "'thinking'" in text
        return ModelFailed("thinking_unsupported" if thinking else "bad_request", message)
    if "LLM Provider NOT provided" in text:
        return ModelFailed("model_not_found", message)
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, httpx.HTTPStatusError | openai.APIStatusError):
            response = cause.response
            if response.is_stream_consumed and response.content:
                return classify(response.status_code, response.text, response.headers)
        if isinstance(cause, httpx.TransportError):
            return failures.unreachable("the provider", cause)
        cause = cause.__cause__ or cause.__context__
    if "reasoning_effort" in text or "reasoning effort" in text.lower():
        return ModelFailed("thinking_unsupported", message)
    status = getattr(error, "status_code", None)
    return classify(None if status == 500 else status, message)  # litellm's 500 means anything
