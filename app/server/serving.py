"""Puts the routes together, listens, and stops cleanly on a signal."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack

from aiohttp import web

from turnlog.events.errors import InputError
from turnlog.server import assets, views
from turnlog.server.access import Access, add_headers
from turnlog.server.channel import Channel, Service
from turnlog.server.feed import Feed
from turnlog.server.readers import Readers
from turnlog.server.wire import MAX_BODY, SESSION, errors_as_json
from turnlog.store.backend import open_backend

REQUEST_GRACE_SECONDS = 2
# aiohttp logs a traceback for a client's malformed HTTP. Our own faults go to diagnostics.
_QUIET = logging.Logger("turnlog.http", logging.CRITICAL)


async def serve(
    location: str,
    service: Service | None,
    *,
    host: str,
    port: int,
    token: str,
    on_listening: Callable[[int], None],
) -> None:
    """Returns after SIGTERM or SIGINT, with every unfinished run left resumable."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        if service:
            await stack.enter_async_context(service.agent)
        backend = await open_backend(location, create=False)
        stack.push_async_callback(backend.close)
        readers = Readers(location)
        stack.callback(readers.close)
        channel = Channel(service, readers)
        feed = Feed(backend, awaits_sessions=service is not None)

        guard = Access(token, host).guard
        app = web.Application(middlewares=[errors_as_json, guard], client_max_size=MAX_BODY)
        app.on_response_prepare.append(add_headers)
        app.add_routes(channel.routes())
        app.router.add_get(f"{SESSION}/events", feed.events, allow_head=False)
        app.add_routes(views.routes(readers, service.model if service else None))
        app.add_routes(assets.routes())
        runner = web.AppRunner(
            app,
            handler_cancellation=True,
            shutdown_timeout=REQUEST_GRACE_SECONDS,
            access_log=None,
            logger=_QUIET,
        )
        await runner.setup()
        # These run last to first: no new request, then no run, then no database.
        stack.push_async_callback(channel.suspend)
        stack.push_async_callback(runner.cleanup)
        stack.callback(feed.close)
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot listen on {host} port {port}: {error}") from None
        on_listening(runner.addresses[0][1])
        async with asyncio.TaskGroup() as group:
            chores = [group.create_task(feed.watch()), group.create_task(channel.keep_recovering())]
            await stop.wait()
            for chore in chores:
                chore.cancel()
