"""The routes that read."""

from aiohttp import web

from turnlog.server.readers import Readers
from turnlog.server.wire import answer


def routes(readers: Readers, *, writes: bool) -> list[web.RouteDef]:
    async def sessions(request: web.Request) -> web.Response:
        return answer(await readers.ask(None, lambda log: log.sessions()))

    return [web.get("/api/sessions", sessions)]
