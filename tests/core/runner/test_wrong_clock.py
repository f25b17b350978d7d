"""A session that was last written by a clock that was a day ahead. A wait for it would time out."""

import asyncio
from contextlib import closing

import pytest

from support.runs import agent_for, error, logged, records, types
from support.server import Hold, Reply, until
from turnlog.events import CallEnded
from turnlog.events.deltas import event_to_piece
from turnlog.store.opening import connect
from turnlog.store.writing.appender import Appender, now
from turnlog.store.writing.commit import commit

pytestmark = pytest.mark.timeout(90)


def copy_a_day_ahead(log, db):
    appender = Appender.for_new_session("s")
    for record in log:
        event = record.event
        if record.type == "model.delta":
            appender.stream([event_to_piece(event)])
        else:
            sealed = appender.state.call.sealed(event) if isinstance(event, CallEnded) else event
            appender.append(sealed, now() + 86_400_000)
    with closing(connect(db, "create")) as connection:
        commit(connection, [appender.take()])


@pytest.fixture
async def ahead(db, serve, tmp_path):
    await agent_for(serve(["One."]), tmp_path / "first.db").run("Go.", session="s")
    copy_a_day_ahead(records(tmp_path / "first.db"), db)
    return db


async def test_a_retry_waits_only_for_its_delay(ahead, serve):
    agent = agent_for(serve([error(503, "Overloaded"), "Two."]), ahead, retry_delay=0.05)
    assert (await agent.run("Again.", session="s")).text == "Two."


@pytest.mark.parametrize(("debounce", "last"), [(0.05, "run.completed"), (3600, "input.queued")])
async def test_so_do_collected_messages_and_a_shutdown_waits_for_none(ahead, serve, debounce, last):
    hold, results = Hold(), []
    server = serve([Reply("Two.", hold=hold), "Three."])
    options = {"debounce": debounce, "channel": lambda session: {"on_result": results.append}}
    async with agent_for(server, ahead, **options) as agent:
        await agent.send("s", "Again.")
        await until(hold.reached.is_set)
        await agent.send("s", "And again.")
        hold.release()
        if last == "input.queued":
            await until(lambda: results)
            await asyncio.sleep(0.1)
            await agent.suspend()
    assert len(results) == (2 if last == "run.completed" else 1)
    assert last in types(ahead)[-3:]


async def test_a_key_that_failed_tomorrow_is_not_cooling(db, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY_A", "a")
    monkeypatch.setenv("KEY_B", "b")
    server, first = serve([error(429, "Rate limit"), "One.", "Two."]), tmp_path / "first.db"
    await agent_for(server, first, key_env=["KEY_A", "KEY_B"]).run("Go.", session="s")
    copy_a_day_ahead(records(first), db)
    await agent_for(server, db, key_env=["KEY_A", "KEY_B"]).run("Go.", session="t")
    assert logged(db, "keys.cooling", "t") == []
