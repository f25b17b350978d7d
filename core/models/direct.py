"""One HTTP client under every protocol. It sends the body that was rendered, as it is."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from turnlog.core.models.catalog import provider_of
from turnlog.core.models.connections import open_pool
from turnlog.core.models.errors import failures
from turnlog.core.models.errors.classify import classify
from turnlog.core.models.hosts import default_base
from turnlog.core.models.transport import Endpoint
from turnlog.events import ModelFailed, ModelResponded, Wire
from turnlog.events.deltas import Piece
from turnlog.projections.protocols import protocol_named
from turnlog.projections.protocols.reply import CallFailedError, StreamError
from turnlog.projections.protocols.sse import MAX_ERROR_BYTES, EventStream
from turnlog.projections.requests.request import Body

_KEEP_ALIVE = 4.0  # seconds; uvicorn hangs up after five
_LINGER = 0.1  # seconds to wait after [DONE] for the body's end, which frees the connection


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
        self, request: Body, endpoint: Endpoint
    ) -> AsyncGenerator[list[Piece] | ModelResponded | ModelFailed]:
        reader = protocol_named(request.protocol).reader()
        base = endpoint.api_base or default_base(provider_of(request.model)) or ""
        host, failure = _host_of(base), None
        try:
            async with await self._post(request, base, endpoint) as response:
                if response.status != 200:
                    raise CallFailedError(await _refusal(response, host))
                events, content = EventStream(reader, host), response.content
                try:
                    while not reader.done and (data := await content.readany()):
                        events.feed(data)
                        if pieces := reader.take():
                            yield pieces
                    events.close()
                    if not content.is_eof():
                        await asyncio.wait_for(content.readany(), _LINGER)
                except (aiohttp.ClientError, OSError):  # the reader knows if the reply was whole
                    reader.broke_off()
                except StreamError as error:
                    failure = failures.of_stream(host, error, response.headers)
        except CallFailedError as error:
            failure = error.failure
        if pieces := reader.take(last=True):
            yield pieces
        failure = failure and failures.without_secrets(failure, endpoint)
        yield reader.ending(failure, follows_result=request.follows_result)

    async def _post(self, body: Body, base: str, endpoint: Endpoint) -> aiohttp.ClientResponse:
        self._session = self._session or open_pool(_KEEP_ALIVE)
        headers = protocol_named(body.protocol).headers(endpoint.key)
        headers["content-type"] = "application/json"
        headers |= {name.lower(): value for name, value in endpoint.headers.items()}
        try:
            url, proxy = _route(base, body.protocol, body.model)
            return await self._session.post(
                url, data=body.data, headers=headers, proxy=proxy, allow_redirects=False
            )
        except (aiohttp.ClientConnectionError, aiohttp.ClientResponseError, OSError) as error:
            raise CallFailedError(failures.unreachable(_host_of(base), error)) from None
        except (aiohttp.ClientError, ValueError):
            raise CallFailedError(failures.unsendable()) from None


_host_of = lru_cache(maxsize=64)(failures.host_of)


@lru_cache(maxsize=64)
def _route(base: str, protocol: Wire, model: str) -> tuple[URL, str | None]:
    """The URL and its proxy. aiohttp's own `trust_env` costs a thread hop on every call."""
    url = URL(base)
    if url.scheme not in ("http", "https") or not url.host:
        raise aiohttp.InvalidURL(url)
    path, _, query = protocol_named(protocol).path(url.raw_path.rstrip("/"), model).partition("?")
    proxy = None if proxy_bypass(url.host) else getproxies().get(url.scheme)
    url = url.with_path(path, encoded=True, keep_query=True)
    return url.extend_query(query) if query else url, proxy


async def _refusal(response: aiohttp.ClientResponse, host: str) -> ModelFailed:
    if 300 <= response.status < 400:
        return failures.redirected(host, response.status)
    body = bytearray()
    with contextlib.suppress(aiohttp.ClientError, OSError):
        while data := await response.content.read(MAX_ERROR_BYTES - len(body)):
            body += data
    return classify(response.status, body.decode(errors="replace"), response.headers)
