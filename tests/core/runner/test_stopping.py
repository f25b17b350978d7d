import asyncio
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from support.runs import MODEL, agent_for, error, logged, said, types
from support.server import Call, Hold, Reply, Usage, until
from turnlog import ModelSettings, tool


def look(at: int = 0) -> str:
    return "nothing new"


@pytest.mark.parametrize("transport", ["direct", "litellm"])
@pytest.mark.parametrize("how", ["cancel", "abort", "abort from another agent"])
async def test_an_abort_closes_the_socket_and_its_usage_is_unknown(db, serve, how, transport):
    server, shown = serve([Reply(["word "] * 200, hold=Hold())]), []
    async with agent_for(server, db, transport=transport) as agent:
        running = asyncio.create_task(agent.run("Go.", session="s", on_partial_reply=shown.append))
        await until(lambda: "".join(shown).count("word") == 200)
        if how == "cancel":
            running.cancel()
        else:
            assert await (agent if how == "abort" else agent_for(server, db)).abort("s")
        await asyncio.wait([running])
        await until(lambda: server.open_streams == 0)
        assert not await agent.abort("s")
        result = await agent.resume("s")
    assert running.cancelled() == (how == "cancel")
    assert (result.status, result.usage.unreported_calls) == ("aborted", 1)
    [failure] = logged(db, "model.failed")
    assert (failure.cause, failure.text, failure.usage) == ("aborted", "word " * 200, None)


async def test_an_abort_cancels_async_tools_and_abandons_sync_ones(db, serve):
    started, cleaned, release = [], [], threading.Event()

    async def waiting() -> str:
        started.append(1)
        try:
            await asyncio.sleep(60)
        finally:
            cleaned.append(1)

    def stuck() -> str:
        started.append(1)
        release.wait()
        return "too late"

    server = serve([[Call("waiting"), Call("stuck")], "Hello."])
    async with agent_for(server, db, tools=[waiting, stuck]) as agent:
        running = asyncio.create_task(agent.run("Go.", session="s"))
        await until(lambda: len(started) == 2)
        await agent.abort("s")
        assert (await running).status == "aborted" and cleaned == [1]
        release.set()
        await agent.run("Hello?", session="s")
    assert [event.outcome for event in logged(db, "tool.finished")] == ["unknown", "unknown"]


async def test_an_abort_does_not_wait_for_a_backoff(db, serve):
    server, retries = serve([error(429, "Slow down", **{"retry-after": "100"})]), []
    async with agent_for(server, db) as agent:
        running = asyncio.create_task(agent.run("Go.", session="s", on_retry=retries.append))
        await until(lambda: retries)
        await agent.abort("s")
        assert (await running).status == "aborted"
    assert len(server.requests) == 1


def test_an_abandoned_tool_does_not_keep_the_process_alive(db):
    program = f"""
import threading, turnlog
from turnlog.testing import Call, ScriptedModel
def stuck() -> str:
    threading.Event().wait()
model = ScriptedModel([Call("stuck"), "Done."])
turnlog.Agent(model, db={str(db)!r}, tools=[stuck], tool_timeout=0.05).run_sync("Go", session="s")
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=100)
    assert logged(db, "tool.finished")[0].outcome == "unknown"


@pytest.mark.parametrize("ignored", [(), asyncio.CancelledError])
async def test_a_tool_that_times_out_has_an_unknown_outcome(db, serve, ignored):
    @tool(timeout=0.05)
    async def slow() -> str:
        with suppress(ignored):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    server = serve([Call("slow"), "Done."])
    assert (await agent_for(server, db, tools=[slow]).run("Go.")).text == "Done."
    [seen] = said(server.requests[1].messages, "tool")
    assert "timed out after 0.05 s" in seen and "outcome is unknown" in seen


async def test_a_run_ends_at_its_time_limit(db, serve):
    server = serve([Reply("One", hold=Hold(keep_alive=True))])
    result = await agent_for(server, db, timeout=0.2).run("Go.", session="s")
    assert (result.status, result.error.cause, result.attempts) == ("failed", "timeout", 1)


async def test_a_run_ends_at_its_turn_limit_with_no_call_open(db, serve):
    server = serve(lambda body: Call("look", {"at": len(body["messages"])}))
    result = await agent_for(server, db, tools=[look], max_turns=3).run("Go.", session="s")
    assert (result.error.cause, len(server.requests)) == ("limit", 3)
    assert types(db)[-2:] == ["tool.finished", "run.failed"]


@pytest.mark.parametrize(("usage", "calls"), [(Usage(400_000, 0), 3), (None, 1)])
async def test_a_run_ends_at_its_cost_limit_or_when_it_cannot_tell(db, serve, usage, calls):
    server = serve(lambda body: Reply(calls=[Call("look")], usage=usage))
    prices = {MODEL: ModelSettings(input=1, output=1, context_window=10**7)}
    result = await agent_for(server, db, tools=[look], models=prices, max_cost=1).run("Go.")
    assert (result.error.cause, len(server.requests)) == ("limit", calls)
    assert "max_cost" in result.error.message


@pytest.mark.parametrize(("period", "calls"), [(1, 4), (2, 7)])
async def test_a_model_that_repeats_itself_is_stopped(db, serve, period, calls):
    server = serve(lambda body: Call("look", {"at": len(server.requests) % period}))
    result = await agent_for(server, db, tools=[look], max_repeats=4).run("Go.")
    assert "max_repeats" in result.error.message and len(server.requests) == calls


async def test_polling_that_gets_new_results_is_no_loop(db, serve):
    ticks = iter(range(100))

    def poll() -> int:
        return next(ticks)

    server = serve([*[Call("poll")] * 6, "Done."])
    assert (await agent_for(server, db, tools=[poll], max_repeats=3).run("Go.")).text == "Done."
