"""The scripted server of all four protocols. Prints its port, and serves until its input closes.

A run's prompt names its script. `POST /report` tells what was served since the last report.
"""

import asyncio
import itertools
import socket
import sys
import time
from collections import defaultdict, deque
from functools import partial
from types import ModuleType

import msgspec
from aiohttp import web

import history
from script import CALL_DELTAS, PACE, PROMPT, Script, record_key
from wires import anthropic, chat, gemini, responses

WIRES = {
    "chat/completions": chat,
    "messages": anthropic,
    "responses": responses,
    "models/{name}:streamGenerateContent": gemini,
}
PHASES = 20  # paced streams take turns, so that they do not all send in the same instant


class Served(msgspec.Struct):
    calls: int = 0
    problems: list[str] = []
    sent: list[float] = []  # when each text delta of a paced stream left
    slowest_pace: float = PACE


class Metronome:
    """Paces all streams from one timer. A timer each would tire the server before the client."""

    def __init__(self) -> None:
        self.phases: list[list[tuple]] = [[] for _ in range(PHASES)]
        self.next_phase = itertools.cycle(self.phases)
        self.ticking: asyncio.Task | None = None

    async def play(self, transport: asyncio.Transport, deltas: list[bytes]) -> list[float]:
        sent = asyncio.get_running_loop().create_future()
        next(self.next_phase).append((transport, deque(deltas), [], sent))
        if not self.ticking or self.ticking.done():
            self.ticking = asyncio.create_task(self.tick())
        return await sent

    async def tick(self) -> None:
        due = time.monotonic()
        while any(self.phases):
            for streams in self.phases:
                due += 1 / PACE / PHASES
                await asyncio.sleep(due - time.monotonic())
                for transport, deltas, times, sent in streams:
                    times.append(time.monotonic())
                    transport.write(deltas.popleft())
                    if not deltas:
                        sent.set_result(times)
                streams[:] = [stream for stream in streams if stream[1]]


metronome = Metronome()
sessions: defaultdict[int, Served] = defaultdict(Served)


async def complete(wire: ModuleType, request: web.Request) -> web.StreamResponse:
    body = await request.read()
    session, turns, size, paced = map(int, PROMPT.search(body).groups())
    script, served = Script(turns, size, bool(paced)), sessions[session]
    turn = served.calls
    served.calls += 1
    if problem := history.problem_in(body, script, session, turn):
        served.problems.append(problem)

    key = record_key(session, turn) if turn < script.turns else None
    words = size - CALL_DELTAS if key else size
    deltas = wire.deltas(words, key)

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    response.enable_chunked_encoding()
    await response.prepare(request)
    transport = request.transport
    if paced:
        times = await metronome.play(transport, deltas)
        served.sent += times[:words]
        served.slowest_pace = min(served.slowest_pace, (len(times) - 1) / (times[-1] - times[0]))
    else:
        for delta in deltas:
            transport.write(delta)
    transport.write(wire.ending(words, key))
    return response


async def report(request: web.Request) -> web.Response:
    body = msgspec.json.encode(sessions)
    sessions.clear()
    return web.Response(body=body)


async def serve() -> None:
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/report", report)
    for path, wire in WIRES.items():
        app.router.add_post(f"/v1/{path}", partial(complete, wire))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, backlog=4096).start()
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(serve())
