"""The HTTP connections beneath both transports."""

import aiohttp
from aiohttp.connector import Connection


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol  # now, since a short response releases its connection
        await super().start(connection)
        # llama.cpp offers keep-alive but hangs up after a stream. A call that came straight after
        # would get the dying connection, and fail.
        if protocol is not None and self.headers.get("server") == "llama.cpp":
            if self.content.is_eof():  # then it is back in the pool already
                protocol.close()
            else:
                protocol.force_close()
        return self


def open_pool(keep_alive: float) -> aiohttp.ClientSession:
    """With no limits of its own, since the runner keeps the deadlines and the lanes."""
    # Not dead code: glibc maps and unmaps asyncio's 256 KB buffer at every read, until a larger
    # block has been freed.
    bytes(2**20)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=keep_alive),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        response_class=_Response,
    )
