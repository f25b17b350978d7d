"""The least that any runner must do: send the history, parse each chunk, call the tool.

A module for each protocol has the request's fixed parts, and `Reply`, which takes the events.
"""

from contextlib import asynccontextmanager
from importlib import import_module

import aiohttp
import msgspec


@asynccontextmanager
async def runner(job):
    # asyncio allocates 256 KB for each read, which glibc maps and unmaps every time until the
    # process has freed a larger block. A floor must not pay for that: it doubles W6's CPU.
    bytes(2**20)
    wire = import_module(f"{__name__}.{job.protocol}")

    async def run(prompt, session, on_text):
        history = [wire.question(prompt)]
        while True:
            body = msgspec.json.encode({**wire.OPTIONS, wire.HISTORY: history})
            reply, rest = wire.Reply(on_text), b""
            async with http.post(job.api_base + wire.PATH, data=body) as response:
                async for received in response.content.iter_any():
                    *events, rest = (rest + received).split(wire.EVENT_END)
                    reply.read(events)
            if not reply.calls:
                return "".join(reply.text)
            history += reply.with_results()

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"Content-Type": "application/json"},
        raise_for_status=True,
    ) as http:
        yield run
