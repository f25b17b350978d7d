"""The servers and their database, and the faults that befall them."""

import asyncio
import json
import os
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

from model import WINDOW
from support.postgres import Cluster
from support.serving import TOKEN, with_open_files

SERVERS = 3
OPEN_FILES = 128
MEAN_PAUSE = 0.6  # seconds between faults
STOP_SECONDS = 90  # a server may have to wait for the write lock of one that is frozen

# Shuffled and dealt, so that a short run meets each kind.
_DECK = ["kill -9"] * 5 + ["SIGSTOP"] * 3 + ["SIGTERM"] * 3 + ["database restart"]
_OPTIONS = (
    *("--model", "openai/chaos", "--context-window", str(WINDOW), "--max-tokens", "200"),
    *("--tools", str(Path(__file__).with_name("tools.py")), "--system", "Serve."),
    *("--max-retries", "10", "--retry-delay", "0.01", "--port", "0", "--json"),
)


class Server:
    process: asyncio.subprocess.Process
    url: str | None = None  # while it listens
    fault: signal.Signals | None = None  # that it is under


class Fleet:
    def __init__(self, folder: Path, cluster: Cluster | None, provider: str, dice: Random) -> None:
        self.location = cluster.url if cluster else str(folder / "log.db")
        self.faults: Counter[str] = Counter()
        self.problems: list[str] = []
        self._folder, self._cluster, self._provider, self._dice = folder, cluster, provider, dice
        self._servers = [Server() for _ in range(SERVERS)]
        self._deck: list[str] = []
        self._under_way: set[asyncio.Task] = set()

    async def __aenter__(self) -> None:
        (self._folder / "ledger").touch()
        self._stderr = (self._folder / "stderr").open("a")
        self._keepers = [asyncio.create_task(self._keep_up(each)) for each in self._servers]
        await self.heal()

    async def __aexit__(self, *error: object) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.wait(self._keepers)
        self._stderr.close()
        _, *tracebacks = (self._folder / "stderr").read_text().split("Traceback")
        self.problems += [f"a server printed a traceback:{text[:1500]}" for text in tracebacks]

    @property
    def urls(self) -> list[str]:
        """Frozen ones too, as a client cannot tell."""
        return [server.url for server in self._servers if server.url]

    async def strike(self) -> None:
        """One fault, a moment after the last. That one may still be under way."""
        await asyncio.sleep(self._dice.expovariate(1 / MEAN_PAUSE))
        self._deck = self._deck or self._dice.sample(_DECK, len(_DECK))
        fault = self._deck.pop()
        healthy = await self._healthy(2)
        self.faults[fault] += 1
        server = self._dice.choice(healthy)
        if fault == "database restart":
            await self._restart_database()
        elif fault == "kill -9":
            self._signal(server, signal.SIGKILL)
        else:
            # A long freeze outlasts the time that PostgreSQL gives a silent transaction.
            seconds = 6 if self._dice.random() < 0.08 else self._dice.uniform(0.05, 1.5)
            self._signal(server, signal.Signals[fault])
            sequel = self._thaw(server, seconds) if fault == "SIGSTOP" else self._see_off(server)
            self._under_way.add(asyncio.create_task(sequel))

    async def heal(self) -> None:
        await asyncio.gather(*self._under_way)
        await self._healthy(SERVERS)

    async def _healthy(self, least: int) -> list[Server]:
        async with asyncio.timeout(STOP_SECONDS + 30):
            while len(found := [s for s in self._servers if s.url and not s.fault]) < least:
                await asyncio.sleep(0.02)
        return found

    def _signal(self, server: Server, fault: signal.Signals) -> None:
        server.fault = fault
        with suppress(ProcessLookupError):
            server.process.send_signal(fault)

    async def _thaw(self, server: Server, seconds: float) -> None:
        process = server.process
        await asyncio.sleep(seconds)
        if server.process is process and server.fault == signal.SIGSTOP:
            process.send_signal(signal.SIGCONT)
            server.fault = None

    async def _see_off(self, server: Server) -> None:
        process = server.process
        try:
            await asyncio.wait_for(process.wait(), STOP_SECONDS)
        except TimeoutError:
            self.problems.append("a server ignored SIGTERM")
            process.kill()

    async def _restart_database(self) -> None:
        if self._cluster:
            await asyncio.to_thread(self._cluster.crash)
            await asyncio.to_thread(self._cluster.start)
            return
        # SQLite lives in its processes. With all of them dead, the next must recover the file.
        for server in self._servers:
            self._signal(server, signal.SIGKILL)

    async def _keep_up(self, server: Server) -> None:
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._folder),
            "TURNLOG_TOKEN": TOKEN,
            "TURNLOG_DB": self.location,
            "CHAOS_PROVIDER": self._provider,
        }
        while True:
            server.process = process = await asyncio.create_subprocess_exec(
                *with_open_files(OPEN_FILES),
                *("serve", "--api-base", self._provider, *_OPTIONS),
                env=variables,
                cwd=self._folder,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=self._stderr,
            )
            server.fault = None
            try:
                if started := await process.stdout.readline():
                    server.url = json.loads(started)["url"]
                code = await process.wait()
            finally:
                server.url = None
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
            expected = {signal.SIGKILL: -signal.SIGKILL, signal.SIGTERM: 0}.get(server.fault)
            # One that starts while PostgreSQL is down says so and leaves.
            if started and code != expected and (code, server.fault) != (0, signal.SIGKILL):
                self.problems.append(f"a server ended with {code}, after {server.fault!r}")
