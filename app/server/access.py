"""Who may ask: the token, the viewer's cookie, and what a browser is told to forbid."""

import hashlib
import hmac
from contextlib import suppress
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler

from turnlog.server.wire import Refusal

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'self'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


class Access:
    def __init__(self, token: str, host: str) -> None:
        self._token = _digest(token)
        self._cookie = _digest(f"cookie {token}")
        # Browsers share cookies between ports, so two servers must not share a cookie's name.
        self._cookie_name = f"turnlog-{_digest(f'name {token}')[:8]}"
        self._local = is_loopback(host)

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # A site that points its own name at 127.0.0.1 would otherwise be of the same origin.
        if self._local and not is_loopback(_host_name(request)):
            raise Refusal(403, "the Host header must be localhost or a loopback address")
        if request.path.startswith("/api/"):
            self._authorise(request)
        elif "token" in request.query and not request.match_info.http_exception:
            return self._sign_in(request)
        return await handler(request)

    def _authorise(self, request: web.Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if not self._is_token(given):
                raise Refusal(401, "the token is wrong")
            return
        cookie = request.cookies.get(self._cookie_name, "")
        if not hmac.compare_digest(_digest(cookie), _digest(self._cookie)):
            raise Refusal(401, "the token is missing; send it as Authorization: Bearer TOKEN")
        if request.method not in ("GET", "HEAD") and not _is_same_origin(request):
            raise Refusal(403, "the cookie authorises writes only from the viewer's own page")

    def _sign_in(self, request: web.Request) -> web.Response:
        """Trades the token in the address for a cookie, and takes it out of the address."""
        accepted = self._is_token(request.query["token"])
        address = request.rel_url.without_query_params("token", "refused")
        location = address if accepted else address.update_query(refused="")
        response = web.Response(status=303, headers={"Location": str(location)})
        if accepted:
            response.set_cookie(self._cookie_name, self._cookie, httponly=True, samesite="Strict")
        return response

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(_digest(given.strip()), self._token)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _host_name(request: web.Request) -> str:
    try:
        return request.url.host or ""
    except ValueError:
        return ""


def _is_same_origin(request: web.Request) -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    # Browsers leave that header out on plain HTTP to another machine.
    return request.headers.get("Origin", "").partition("://")[2] == request.host
