import asyncio
import socket

from aiohttp import web

from turnlog.server.listening import Door, bind


async def test_a_client_that_comes_as_the_server_stops_causes_no_error():
    loop, errors = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda loop, context: errors.append(context))
    [listening] = await bind("127.0.0.1", 0)
    admitting = asyncio.create_task(Door(1).admit(listening, web.Server(None)))
    await asyncio.sleep(0)
    with listening, socket.create_connection(listening.getsockname()):
        loop.call_soon(admitting.cancel)  # in the turn of the loop that notices the client
        await asyncio.wait([admitting])
    assert admitting.cancelled() and errors == []
