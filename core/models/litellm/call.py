"""One request in litellm's terms, and litellm's chunks and errors in turnlog's."""

from functools import lru_cache, partial
from typing import Any

import httpx
import litellm
import msgspec
import openai
from litellm.constants import AIOHTTP_KEEPALIVE_TIMEOUT, openai_compatible_providers
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler, get_ssl_configuration
from litellm.llms.openai_like.json_loader import JSONProviderRegistry

from turnlog.core.models import signatures
from turnlog.core.models.catalog import describe, openai_base
from turnlog.core.models.chunks import CallFragment, Choice, Chunk, Delta, ThinkingFragment
from turnlog.core.models.connections import open_pool
from turnlog.core.models.errors import failures
from turnlog.core.models.errors.classify import classify
from turnlog.core.models.errors.failures import CallFailedError
from turnlog.core.models.litellm.tap import NO_KEY, Tap
from turnlog.core.models.sse import MAX_STREAM_LINES
from turnlog.core.models.transport import Endpoint
from turnlog.events import ModelFailed
from turnlog.projections.requests.request import Request

_NO_DEADLINE = 7 * 24 * 3600.0  # the runner keeps the deadlines, and None means litellm's own
MAX_KEPT_CHUNKS = 250_000  # of some 4 KB each
_ENDS = 16  # how many chunks are kept at each end of a reply


class _Chunks(list[Any]):
    """Stands in for the list in which litellm keeps every chunk, also those it does not pass on.

    Unless its callbacks or its cache want the whole reply, it needs only the ends and the usage.
    """

    def __init__(self, tap: Tap, whole: bool) -> None:
        self._tap = tap
        self._whole = whole
        self._count = 0

    def append(self, chunk: Any) -> None:
        self._count += 1
        limit = MAX_KEPT_CHUNKS if self._whole else MAX_STREAM_LINES
        if self._count > limit:
            raise self._tap.fail(failures.too_large(limit, "chunks"))
        super().append(chunk)
        if len(self) > 2 * _ENDS and not self._whole:
            dropped = self.pop(_ENDS)
            if _usage_of(dropped):
                self[_ENDS - 1] = dropped


class Network:
    """A pool of our own, with litellm's TLS and proxy settings."""

    def __init__(self) -> None:
        tls = get_ssl_configuration()
        self.pool = open_pool(AIOHTTP_KEEPALIVE_TIMEOUT)
        create = partial(AsyncHTTPHandler.create_aiohttp_transport, shared_session=self.pool)
        if isinstance(tls, bool | str):
            self.transport = create(ssl_verify=bool(tls))
        else:
            self.transport = create(ssl_context=tls)


async def start(request: Request, endpoint: Endpoint, tap: Tap) -> Any:
    info = describe(request.model)
    if not info.provider:
        message = f"unknown model {request.model!r}; name its provider, as in openai/NAME"
        raise CallFailedError(ModelFailed("model_not_found", message))
    _register(request.model)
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
    stream = await litellm.acompletion(**arguments, client=_client(arguments, tap))
    # Else it asks of every chunk whether its Router could continue the reply, at a tenth more CPU.
    stream._emitted_disqualifying_content = True
    callbacks = (*litellm.callbacks, *litellm.success_callback, *litellm._async_success_callback)
    is_heard = any(callback != "cache" for callback in callbacks)  # Gemini's route adds that one
    stream.chunks = _Chunks(tap, whole=bool(is_heard or litellm.cache))
    if not is_heard:
        stream.logging_obj.refuse_stream_success()  # a report for nobody, which walks the history
    return stream


def chunk_of(chunk: Any) -> Chunk:
    """All but the finish reason, which litellm may have made up."""
    choices = []
    for choice in chunk.choices:
        # A missing attribute is slow to ask pydantic for.
        fields = vars(choice.delta) | (choice.delta.model_extra or {})
        delta = Delta(fields.get("content"), fields.get("refusal"), fields.get("reasoning_content"))
        if calls := fields.get("tool_calls"):
            delta.tool_calls = [_fragment(call) for call in calls]
        if blocks := fields.get("thinking_blocks"):
            delta.thinking_blocks = msgspec.convert(blocks, list[ThinkingFragment])
        choices.append(Choice(choice.index, delta))
    usage = _usage_of(chunk)
    raw_usage = usage.model_dump(mode="json", exclude_none=True, warnings=False) if usage else None
    if raw_usage and not raw_usage.get("prompt_tokens"):  # zeros stand for no report
        raw_usage = None
    return Chunk(id=chunk.id, model=chunk.model, choices=choices, usage=raw_usage)


def failure_of(error: Exception) -> ModelFailed:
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


def _usage_of(chunk: Any) -> Any:
    return (chunk.model_extra or {}).get("usage") or vars(chunk).get("usage")


def _fragment(call: Any) -> CallFragment:
    fragment = msgspec.convert(call, CallFragment, from_attributes=True)
    if fragment.id:
        fragment.id = fragment.id.partition(signatures.IN_ID)[0]
    return fragment


def _mark_for_caching(messages: list[dict[str, Any]]) -> None:
    """Marks the system prompt, the last request's end (to read) and this one's (to write)."""
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    marked = [*messages[-1:], *(messages[at - 1] for at in replies[-1:])]
    marked += [message for message in messages[:1] if message["role"] == "system"]
    for message in marked:
        content = message.get("content")
        in_parts = content and isinstance(content, list) and message["role"] != "tool"
        (message["content"][-1] if in_parts else message)["cache_control"] = {"type": "ephemeral"}


@lru_cache(maxsize=256)
def _register(model: str) -> None:
    """litellm searches its table in vain many times a call for a name that it does not know."""
    provider, _, name = model.partition("/")
    if provider in ("openai", "hosted_vllm") and not {model, name} & litellm.model_cost.keys():
        litellm.register_model({model: {"litellm_provider": provider, "mode": "chat"}})


def _client(arguments: dict[str, Any], tap: Tap) -> object:
    """Routes differ in the kind of client that they take."""
    api_base, key = arguments["api_base"], arguments["api_key"]
    _, provider, found_key, base = litellm.get_llm_provider(
        arguments["model"], api_base=api_base, api_key=key
    )
    if provider in ("azure", "azure_text", "text-completion-openai"):
        return None  # litellm builds these from its own credential chain
    http: Any = httpx.AsyncClient(transport=tap, timeout=None, trust_env=False)
    compatible = provider in ("openai", "custom_openai", *openai_compatible_providers)
    has_own_route = provider != "custom_openai" and hasattr(litellm.main, f"_complete_{provider}")
    if has_own_route or not (compatible or JSONProviderRegistry.exists(provider)):
        return AsyncHTTPHandler(client=http, follow_redirects=False)
    base = base or api_base
    if provider == "openai":
        base = base or openai_base()
    elif not base:  # the SDK would default to OpenAI, and send it this provider's key
        return None
    key = found_key or key or NO_KEY
    return openai.AsyncOpenAI(api_key=key, base_url=base, http_client=http, max_retries=0)
