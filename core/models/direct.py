"""OpenAI's chat stream over aiohttp. Providers' quirks are left to the litellm transport."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
from yarl import URL

from turnlog.core.models.assembler import Assembler
from turnlog.core.models.catalog import openai_base
from turnlog.core.models.connections import open_pool
from turnlog.core.models.errors import failures
from turnlog.core.models.errors.classify import classify
from turnlog.core.models.errors.failures import MAX_ERROR_BYTES, CallFailedError
from turnlog.core.models.sse import ChatStream
from turnlog.core.models.transport import Endpoint
from turnlog.events import ModelFailed, ModelResponded
from turnlog.events.deltas import Piece
from turnlog.projections.requests.request import Request

_KEEP_ALIVE = 4.0  # seconds; uvicorn hangs up after five
_LINGER = 0.1  # seconds to wait after [DONE] for the body's end, which frees the connection
_FOR_LITELLM = {"drop_params", "additional_drop_params", "allowed_openai_params", "extra_body"}


class DirectTransport:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def prepare(self) -> None:
        pass

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def stream(
        self, request: Request, endpoint: Endpoint
    ) -> AsyncGenerator[list[Piece] | ModelResponded | ModelFailed]:
        assembler = Assembler()
        failure = None
        try:
            async with await self._post(request, endpoint) as response:
                host = failures.host_of(str(response.url))
                if response.status != 200:
                    raise CallFailedError(await _refusal(response, host))
                events = ChatStream(assembler, host)
                # If the connection breaks, the assembler knows whether the reply was whole.
                with contextlib.suppress(aiohttp.ClientError, OSError):
                    while not events.done and (data := await response.content.readany()):
                        events.feed(data)
                        if pieces := assembler.take():
                            yield pieces
                    events.close()
                    if not response.content.is_eof():
                        await asyncio.wait_for(response.content.readany(), _LINGER)
        except CallFailedError as error:
            failure = failures.without_secrets(error.failure, endpoint)
        if pieces := assembler.take(last=True):
            yield pieces
        yield assembler.ending(failure)

    async def _post(self, request: Request, endpoint: Endpoint) -> aiohttp.ClientResponse:
        self._session = self._session or open_pool(_KEEP_ALIVE)
        base = endpoint.api_base or openai_base()
        headers = {"content-type": "application/json"}
        if endpoint.key:
            headers["authorization"] = f"Bearer {endpoint.key}"
        headers |= {name.lower(): value for name, value in endpoint.headers.items()}
        try:
            url, proxy = _route(base)
            return await self._session.post(
                url, data=_body(request), headers=headers, proxy=proxy, allow_redirects=False
            )
        except (aiohttp.ClientConnectionError, aiohttp.ClientResponseError, OSError) as error:
            raise CallFailedError(failures.unreachable(failures.host_of(base), error)) from None
        except (aiohttp.ClientError, ValueError):
            raise CallFailedError(failures.unsendable()) from None


@lru_cache(maxsize=64)
def _route(base: str) -> tuple[URL, str | None]:
    """The URL and its proxy. aiohttp's own `trust_env` costs a thread hop on every call."""
    url = URL(base)
    if url.scheme not in ("http", "https") or not url.host:
        raise aiohttp.InvalidURL(url)
    path = url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    proxy = None if proxy_bypass(url.host) else getproxies().get(url.scheme)
    return url.with_path(path, keep_query=True), proxy


def _body(request: Request) -> bytes:
    body = {"stream_options": {"include_usage": True}, **request.params}
    body |= request.params.get("extra_body") or {}
    body = {key: value for key, value in body.items() if key not in _FOR_LITELLM}
    name = request.model.partition("/")[2] or request.model
    body |= {"model": name.removeprefix("chat_completions/"), "messages": request.messages}
    if request.tools is not None:
        body["tools"] = request.tools
    return msgspec.json.encode(body | {"stream": True})


async def _refusal(response: aiohttp.ClientResponse, host: str) -> ModelFailed:
    if 300 <= response.status < 400:
        return failures.redirected(host, response.status)
    body = bytearray()
    with contextlib.suppress(aiohttp.ClientError, OSError):
        while data := await response.content.read(MAX_ERROR_BYTES - len(body)):
            body += data
    return classify(response.status, body.decode(errors="replace"), response.headers)
