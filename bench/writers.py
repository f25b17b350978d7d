"""Events committed a second, by one writer process and by several, on each store.

    uv run python bench/writers.py [--postgres URL] [--writers 1 4] [--seconds 5]

Each process keeps 50 sessions busy through the journal, with no model: it locks a session,
commits a request, then 20 deltas one by one, then the reply, and unlocks. Every commit is awaited.
On PostgreSQL it works in a schema of its own, which it drops afterwards.
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import quote

from rich.console import Console

from measure import expect
from report import table
from turnlog import events as ev
from turnlog.events.deltas import TEXT
from turnlog.store import read
from turnlog.store.backend import Backend
from turnlog.store.opening import connect, open_backend
from turnlog.store.writing.journal import Journal, Writer

SESSIONS = 50
DELTAS = 20
OPTIONS = ev.Options((ev.ModelChoice("bench"),), 9, 0, 9, 0.0)


async def keep_writing(backend: Backend, writer: Writer, name: str, deadline: float) -> int:
    appender = None
    while appender is None or time.monotonic() < deadline:
        unlock = await backend.try_lock(name)
        appender = await backend.read(partial(read.open_appender, name=name, known=appender))
        journal = Journal(appender, writer)
        journal.append(ev.RunStarted(os.urandom(6).hex(), 1, OPTIONS))
        journal.append(ev.InputAdded("Where is my order?"))
        journal.append(ev.ModelRequested("bench", "0" * 64, 1))
        await journal.flush()
        for _ in range(DELTAS):
            journal.stream([(TEXT, " word", None)])
            await journal.flush()
        journal.append(journal.state.call.sealed(ev.ModelResponded("stop", text=" word" * DELTAS)))
        journal.append(ev.RunCompleted())
        await journal.flush()
        await unlock()
    return appender.state.seq


def write(location: str, start_together, seconds: float) -> tuple[int, float, float]:
    """One process's events, and when it began and ended."""

    async def main() -> tuple[int, float, float]:
        backend = await open_backend(location)
        writer, names = Writer(backend), [f"{os.getpid()}-{n}" for n in range(SESSIONS)]
        try:
            start_together.wait(60)
            began = time.monotonic()
            sessions = (keep_writing(backend, writer, name, began + seconds) for name in names)
            return sum(await asyncio.gather(*sessions)), began, time.monotonic()
        finally:
            await backend.close()

    return asyncio.run(main())


def events_a_second(location: str, writers: int, seconds: float) -> float:
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(writers, context) as processes:
        barrier = manager.Barrier(writers)
        jobs = [processes.submit(write, location, barrier, seconds) for _ in range(writers)]
        counts, beginnings, ends = zip(*(job.result() for job in jobs), strict=True)
    with closing(connect(location, "read")) as db:
        sql = "SELECT (SELECT count(*) FROM log_events) + (SELECT count(*) FROM log_deltas)"
        expect("events stored", db.query(sql)[0][0], sum(counts))
    return sum(counts) / (max(ends) - min(beginnings))


@contextmanager
def empty_file() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="turnlog-bench-") as folder:
        yield f"{folder}/runs.db"


@contextmanager
def empty_schema(url: str) -> Iterator[str]:
    import psycopg

    name = f"turnlog_bench_{os.urandom(4).hex()}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        try:
            yield f"{url}{'&' if '?' in url else '?'}options={quote(f'-csearch_path={name}')}"
        finally:
            connection.execute(f"DROP SCHEMA {name} CASCADE")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--postgres", metavar="URL", default=os.getenv("TURNLOG_TEST_POSTGRES"))
    parser.add_argument("--writers", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--json", type=Path, help="Save the figures here too.")
    given = parser.parse_args()

    stores = {"SQLite": empty_file}
    if given.postgres:
        stores["PostgreSQL"] = partial(empty_schema, given.postgres)
    figures: dict[str, dict[int, float]] = {store: {} for store in stores}
    for writers in given.writers:
        for store, empty in stores.items():
            with empty() as location:
                figures[store][writers] = events_a_second(location, writers, given.seconds)

    title = f"Events a second, by writer processes, on {os.cpu_count()} cores"
    shown = table(title, "", *map(str, given.writers))
    for store, rates in figures.items():
        shown.add_row(store, *(f"{rate:,.0f}" for rate in rates.values()))
    Console(highlight=False).print(shown)
    if not given.postgres:
        print("PostgreSQL was not measured: give --postgres URL.")
    if given.json:
        given.json.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
