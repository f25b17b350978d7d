"""The clients. They use HTTP alone, and repeat a request until some server has answered it."""

import asyncio
import itertools
import time
from contextlib import suppress
from random import Random

import aiohttp

from checks import approves, unfinished
from fleet import Fleet
from support.serving import TOKEN

CLIENTS = 30
MESSAGES_A_SESSION = 25
MEAN_PAUSE = 1.5  # seconds between one client's messages
ABORTS = 0.03  # for each message
SETTLE_SECONDS = 120

_MODES = {"collect": 4, "followup": 3, "steer": 2, "interrupt": 1}
_TOOLS = ("chat", "look", "pay", "refund", "delegate", "consult")
_LATER = (429, 503)


class Traffic:
    def __init__(self, fleet: Fleet, seed: int) -> None:
        self.accepted: dict[str, list[str]] = {}  # each session's orders, as they got their 202
        self.aborted: set[str] = set()  # the runs that a client asked to abort
        self.problems: list[str] = []
        self._fleet, self._seed = fleet, seed
        self._dice = Random(seed)
        self._orders = itertools.count(1)
        self._sending = True

    @property
    def count(self) -> int:
        return sum(map(len, self.accepted.values()))

    async def __aenter__(self) -> None:
        self._http = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {TOKEN}"}, timeout=aiohttp.ClientTimeout(3)
        )
        self._clients = [asyncio.create_task(self._converse(n)) for n in range(CLIENTS)]
        self._approver = asyncio.create_task(self._approve())

    async def __aexit__(self, *error: object) -> None:
        for task in *self._clients, self._approver:
            task.cancel()
        await asyncio.wait([*self._clients, self._approver])
        await self._http.close()

    async def settle(self, location: str) -> None:
        """Sends no more, and gives the servers time to finish. The checks say if they did."""
        self._sending = False
        await asyncio.wait_for(asyncio.gather(*self._clients), SETTLE_SECONDS)
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline and await asyncio.to_thread(unfinished, location):
            if self._approver.done():
                self._approver.result()
            await asyncio.sleep(1)

    async def _converse(self, client: int) -> None:
        dice = Random(f"{self._seed}.{client}")
        for sent in itertools.count():
            await asyncio.sleep(dice.expovariate(1 / MEAN_PAUSE))
            if not self._sending:
                return
            session, order = f"s{client}-{sent // MESSAGES_A_SESSION}", f"m{next(self._orders)}"
            [mode] = dice.choices(list(_MODES), list(_MODES.values()))
            message = {"text": f"<{order} {dice.choice(_TOOLS)}>", "id": order, "mode": mode}
            if await self._ask(f"/{session}/messages", message):
                self.accepted.setdefault(session, []).append(order)
            if dice.random() < ABORTS:
                await asyncio.sleep(dice.uniform(0, 0.3))
                await self._abort(session)

    async def _abort(self, session: str) -> None:
        page = await self._ask(f"/{session}/page", may_be=404)
        latest = page and await self._ask(f"/{session}/events/{page['events'][-1][0]}")
        if latest and (run := latest["event"]["run"]):
            self.aborted.add(run)
            await self._ask(f"/{session}/abort", {"run": run})

    async def _approve(self) -> None:
        async def decide(session: str) -> None:
            if request := (await self._ask(f"/{session}/page"))["awaited"]:
                decision = {"request": request, "approve": approves(session, request)}
                for _ in range(self._dice.choice([1, 1, 2])):  # as a webhook that is retried
                    await self._ask(f"/{session}/approval", decision, may_be=409)

        while True:
            waiting = await self._ask("?status=waiting")
            await asyncio.gather(*(decide(row["session"]) for row in waiting), asyncio.sleep(0.5))

    async def _ask(self, path: str, body: dict | None = None, may_be: int = 0):
        method = "GET" if body is None else "POST"
        while True:
            if urls := self._fleet.urls:
                url = f"{self._dice.choice(urls)}/api/sessions{path}"
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with self._http.request(method, url, json=body) as answer:
                        said = await answer.json()
                    if answer.ok or answer.status == may_be:
                        return said if answer.ok else None
                    if answer.status not in _LATER:
                        self.problems.append(f"{method} {path} got {answer.status}: {said}")
                        return None
            await asyncio.sleep(0.1)
