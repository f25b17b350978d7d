"""A server with few open files holds a backlog of sessions, is killed, and answers them all.

    uv run python bench/backlog.py [--sessions 10000] [--open-files 256] [--postgres URL]

The provider holds every reply until the kill, so all but the first runs wait. Each session gets one
message. On PostgreSQL it works in a schema of its own, which it drops afterwards.
"""

import argparse
import asyncio
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from rich.console import Console

# The provider and the server's wrapper are the tests' own.
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import turnlog
from measure import expect
from report import table
from support.server import Hold, Reply, ScriptedServer
from support.serving import TOKEN, Served
from writers import empty_file, empty_schema

CLIENTS = 20


async def post_all(served: Served, sessions: int) -> None:
    numbers = iter(range(sessions))

    async def client(http: aiohttp.ClientSession) -> None:
        for number in numbers:
            async with http.post(f"/api/sessions/s{number}/messages", json={"text": "Hi"}) as sent:
                expect("a post's status", sent.status, 202)

    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(served.url, headers=headers) as http:
        await asyncio.gather(*(client(http) for _ in range(CLIENTS)))


def peak_mib(served: Served) -> int:
    status = Path(f"/proc/{served.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


def measure(location: str, sessions: int, open_files: int) -> dict[str, float]:
    hold, figures = Hold(), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedServer(lambda body: Reply("Hello.", hold=hold)) as provider,
    ):
        options = {"provider": provider, "cwd": folder, "open_files": open_files}
        with Served(location, "--tools", "none", **options) as served:
            began = time.monotonic()
            asyncio.run(post_all(served, sessions))
            figures["seconds to accept"] = time.monotonic() - began
            figures["open files, waiting"] = len(os.listdir(f"/proc/{served.process.pid}/fd"))
        hold.release()
        began = time.monotonic()
        with (
            Served(location, "--tools", "none", **options) as served,
            turnlog.open(location) as log,
        ):

            def count(condition: str) -> int:
                return log.sql(f"SELECT count(*) AS n FROM runs WHERE {condition}")[0]["n"]

            while count("ended IS NOT NULL") < sessions:
                expect("the server's exit code", served.process.poll(), None)
                time.sleep(0.5)
            figures["seconds to answer"] = time.monotonic() - began
            figures["peak MiB"] = peak_mib(served)
            expect("completed runs", count("status = 'completed'"), sessions)
            expect("runs", count("1 = 1"), sessions)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--open-files", type=int, default=256)
    parser.add_argument("--postgres", metavar="URL", default=os.getenv("TURNLOG_TEST_POSTGRES"))
    given = parser.parse_args()

    stores = {"SQLite": empty_file()}
    if given.postgres:
        stores["PostgreSQL"] = empty_schema(given.postgres)
    figures = {}
    for store, empty in stores.items():
        with empty as location:
            figures[store] = measure(location, given.sessions, given.open_files)
    shown = table(f"{given.sessions:,} sessions, all answered once", "", *figures["SQLite"])
    for store, row in figures.items():
        shown.add_row(store, *(f"{value:,.0f}" for value in row.values()))
    Console(highlight=False).print(shown)


if __name__ == "__main__":
    main()
