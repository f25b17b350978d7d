"""Failures that both transports word alike, and that never hold a credential."""

import os
import re
import ssl
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from turnlog.core.models.errors.classify import classify
from turnlog.core.models.transport import Endpoint
from turnlog.events import ModelFailed
from turnlog.events.codec import clean_text
from turnlog.projections.protocols.reply import ErrorEvent, NotAStream, StreamError
from turnlog.projections.protocols.sse import MAX_ERROR_BYTES

_SHORTEST_SECRET = 8  # a shorter one is a placeholder, and would match ordinary words


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def excerpt(text: str, length: int = 200) -> str:
    line = " ".join(text[: 20 * length].split())
    return line if len(line) <= length else line[:length] + "…"


def unreachable(host: str, error: BaseException) -> ModelFailed:
    reason = "the connection closed before an answer"
    cause: BaseException | None = error
    while cause is not None:  # the innermost system error says it best
        if isinstance(cause, OSError) and cause.errno:
            plain = cause.errno > 0 and not isinstance(cause, ssl.SSLError)
            reason = os.strerror(cause.errno) if plain else cause.strerror or reason
        cause = cause.__cause__ or cause.__context__
    return ModelFailed("network", f"cannot reach {host}: {excerpt(reason)}")


def unsendable() -> ModelFailed:
    """The HTTP library's own words are left out, since they may quote the address or a header."""
    message = "the API base, key or a header cannot be sent; look for a line break, or two logins"
    return ModelFailed("bad_request", message, permanent=True)


def redirected(host: str, status: int) -> ModelFailed:
    message = f"{host} answered with a redirect, which is never followed; check the API base"
    return ModelFailed("bad_request", message, status, permanent=True)


def not_a_stream(host: str, body: str) -> ModelFailed:
    if re.match(r'\s*\[?\s*\{[^{]*"error"\s*:\s*[{"]', body):
        return classify(None, body)
    message = f"{host} did not answer with an event stream; check the API base: {excerpt(body)}"
    return ModelFailed("bad_request", message, 200, permanent=True)


def malformed(host: str, chunk: str) -> ModelFailed:
    return ModelFailed("stream_cut", f"{host} sent a chunk that cannot be read: {excerpt(chunk)}")


def of_stream(host: str, error: StreamError, headers: Mapping[str, str]) -> ModelFailed:
    text = error.data[:MAX_ERROR_BYTES].decode(errors="replace")
    if isinstance(error, ErrorEvent):
        return classify(None, text, headers)
    return not_a_stream(host, text) if isinstance(error, NotAStream) else malformed(host, text)


def without_secrets(failure: ModelFailed, endpoint: Endpoint) -> ModelFailed:
    """Providers and libraries quote keys back in their errors."""
    message = clean_text(failure.message)
    password = re.match(r"[^/]*//[^/:]*:([^/]*)@", endpoint.api_base or "")
    secrets = [endpoint.key or "", *endpoint.headers.values()]
    secrets += [password[1], unquote(password[1])] if password else []
    for secret in (word for value in secrets for word in value.split()):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, "[hidden]")
    return replace(failure, message=message)
