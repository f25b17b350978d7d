"""Accepts only as many connections as leave the runs their open files. The rest wait in the kernel.

asyncio's own server would accept until no file is left, and a run could then reach no provider.
"""

import asyncio
import socket

from aiohttp import web

from turnlog.events.errors import InputError

BACKLOG = 1024
POLL_SECONDS = 0.01


async def bind(host: str, port: int) -> list[socket.socket]:
    """A socket for each of the host's addresses."""
    loop = asyncio.get_running_loop()
    try:
        bound = await loop.create_server(asyncio.Protocol, host, port, start_serving=False)
        async with bound:
            sockets = [each.dup() for each in bound.sockets]
        for each in sockets:
            each.listen(BACKLOG)
            each.setblocking(False)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}") from None
    return sockets


async def _readable(listening: socket.socket) -> None:
    """`loop.sock_accept` prints a traceback if it is cancelled just as a client comes."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listening, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(listening)


class Door:
    def __init__(self, room: int) -> None:
        self._room = room
        self._server: web.Server | None = None

    async def admit(self, listening: socket.socket, server: web.Server) -> None:
        loop, self._server = asyncio.get_running_loop(), server
        while True:
            while len(server.connections) >= self._room:
                await asyncio.sleep(POLL_SECONDS)
            try:
                await _readable(listening)
                client, _ = listening.accept()
                await loop.connect_accepted_socket(server, client)
            except OSError:  # the client has left, or a tool has taken the last files
                await asyncio.sleep(POLL_SECONDS)

    async def shed(self, request: web.Request, response: web.StreamResponse) -> None:
        """In a crowd no connection is kept alive, or idle ones would shut the others out."""
        if self._server and 2 * len(self._server.connections) > self._room:
            response.force_close()
            response.headers["Connection"] = "close"
