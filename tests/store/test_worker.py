"""What a backend promises about the work that it is handed."""

import asyncio
import threading

import pytest

from support.appending import write_run
from support.server import until
from turnlog.events.errors import InputError, StoreError
from turnlog.store import read
from turnlog.store.opening import open_backend


async def test_cancelled_work_still_runs_in_order_and_before_closing(backend, another):
    busy = threading.Event()
    backend.write(lambda db: busy.wait())
    for name in "abc":
        backend.write(lambda db, name=name: write_run(db, name)).cancel()
    busy.set()
    await backend.close()
    assert [session.name for session in read.all_sessions(another())] == ["a", "b", "c"]
    with pytest.raises(StoreError, match="is closed"):
        backend.read(read.all_sessions)


async def test_a_backend_for_reading_cannot_write(database, location):
    write_run(database, "s")
    backend = await open_backend(location, "read")
    try:
        with pytest.raises(StoreError):
            await backend.write(lambda db: write_run(db, "t"))
        assert [session.name for session in await backend.read(read.all_sessions)] == ["s"]
    finally:
        await backend.close()


async def test_a_failed_opening_leaves_no_thread(location):
    before = set(threading.enumerate())
    with pytest.raises(InputError, match="there is no turnlog database"):
        await open_backend(location, "write")
    await until(lambda: set(threading.enumerate()) <= before)


def test_work_that_was_handed_over_outlasts_the_cancelling_of_every_task(location, another):
    async def hand_over_and_cancel_all():
        backend = await open_backend(location)
        written = backend.write(lambda db: write_run(db, "s"))
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await written
        await backend.close()

    asyncio.run(hand_over_and_cancel_all())
    assert [session.name for session in read.all_sessions(another())] == ["s"]
