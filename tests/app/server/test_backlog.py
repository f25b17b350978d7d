"""Far more sessions wait than the process may open files."""

import asyncio

import aiohttp
import pytest

import turnlog
from support.server import Hold, Reply, ScriptedServer, until, until_sync
from support.serving import TOKEN, Served, path
from turnlog.testing import Call, ScriptedModel

SESSIONS, OPEN_FILES = 400, 256


def serving(db, provider, tmp_path):
    options = "--tools", "none", "--max-retries", "0"
    return Served(db, *options, provider=provider, cwd=tmp_path, open_files=OPEN_FILES)


async def post_to_all(served, connections):
    """All at once, and the client keeps its connections open."""
    connector = aiohttp.TCPConnector(limit=connections)
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(served.url, connector=connector, headers=headers) as http:

        async def post(session):
            for text in "ab":
                message = {"text": text, "mode": "followup"}
                async with http.post(path(session, "/messages"), json=message) as answer:
                    assert answer.status == 202, await answer.text()

        await asyncio.gather(*(post(f"s{number}") for number in range(SESSIONS)))


def await_all_answers(db):
    with turnlog.open(db) as log:

        def ended():
            return log.sql("SELECT status FROM runs WHERE ended IS NOT NULL")

        until_sync(lambda: len(ended()) == 2 * SESSIONS, 200, pause=0.2)
        assert ended() == [{"status": "completed"}] * 2 * SESSIONS
        for row in log.sessions(limit=None):
            assert [r.event.text for r in log.events(row.session, types="input.added")] == [*"ab"]


def test_all_are_answered_in_order_after_a_kill(db, tmp_path):
    hold = Hold()
    with ScriptedServer(lambda body: Reply("Hello.", hold=hold)) as provider:
        with serving(db, provider, tmp_path) as served:
            asyncio.run(post_to_all(served, 20))
        hold.release()
        with serving(db, provider, tmp_path):
            await_all_answers(db)


def test_a_crowd_of_clients_takes_no_file_from_a_run(db, tmp_path):
    with (
        ScriptedServer(lambda body: Reply(["Hel", "lo."], delay=0.05)) as provider,
        serving(db, provider, tmp_path) as served,
    ):
        asyncio.run(post_to_all(served, SESSIONS))
        await_all_answers(db)


@pytest.mark.timeout(100)
async def test_a_second_agent_takes_what_the_first_has_no_slot_for(db):
    release, answered = asyncio.Event(), []

    async def work() -> str:
        await release.wait()
        return "ok"

    def agent_saying(step):
        def channel(session):
            answered.append(session)
            return {}

        model = ScriptedModel(step)
        return turnlog.Agent(model, db=db, tools=[work], max_concurrent_runs=1, channel=channel)

    def busy(request):
        return "Done." if release.is_set() else Call("work")

    async with agent_saying(busy) as first:
        for number in range(5):
            await first.send(f"s{number}", "Go.")
        await until(lambda: answered)
        opened = list(answered)
        await agent_saying(lambda request: "Helped.").recover()
        with turnlog.open(db) as log:
            helped = log.sql("SELECT session FROM runs WHERE status = 'completed' ORDER BY 1")
        release.set()
    assert opened == ["s0"]  # waiting work has not opened its channel
    assert [row["session"] for row in helped] == ["s1", "s2", "s3", "s4"]
