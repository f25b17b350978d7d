"""`Recording.check` on sessions whose tools run agents of their own."""

import asyncio
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import pytest

from support import logs
from support.needs import ROOT
from support.runs import agent_for
from support.server import Call, ScriptedServer
from turnlog import Agent, InputError, McpServer, ToolContext, testing, tool
from turnlog.testing import Recording, RequestChangedError, ScriptedModel


@pytest.fixture
def server():
    """It answers "Call NAME." with that call. No two of its other answers are alike."""
    numbers = itertools.count()

    def answer(body):
        last = body["messages"][-1]["content"]
        if last.startswith("Call "):
            return [Call(name) for name in last.removeprefix("Call ").rstrip(".").split()]
        return f"Answer {next(numbers)} to {last}"

    with ScriptedServer(answer) as server:
        yield server


@pytest.fixture
def helper(server, db):
    return lambda **options: agent_for(server, options.pop("db", db), **options)


@pytest.fixture
def record(helper):
    async def record(ask, prompt="Call ask."):
        result = await helper(tools=[ask]).run(prompt, session="s")
        assert result.status == "completed" and "Error" not in result.text, result

    return record


@pytest.fixture
def check(server, db, tmp_path):
    """Whatever comes of it, no request leaves and no file changes."""

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.db*") if path.is_file()}

    async def check(ask, recorded_tools=(), **options):
        before = len(server.requests), files()
        try:
            recording = Recording(db, "s", recorded_tools=recorded_tools)
            return await recording.check(tools=[ask], **options)
        finally:
            assert len(server.requests) == before[0], "a request was sent"
            assert files() == before[1], "a log was written"

    return check


def asking(agent, prompt="Why?", session=None):
    async def ask(context: ToolContext) -> str:
        name = session and session.format(context.call_id)
        result = await agent.run(prompt, session=name)
        return f"{result.status}: {result.text}"

    return ask


@pytest.mark.parametrize("session", [None, "of-{}", "the-same"])
async def test_calls_in_parallel_and_in_later_runs(helper, record, check, session):
    ask = asking(helper(), session=session)
    await record(ask, "Call ask." if session == "the-same" else "Call ask ask ask.")
    await record(ask)
    assert await check(ask) == 4


async def test_an_agent_that_is_already_entered(helper, record, check):
    async with helper() as entered:
        await record(asking(entered))
        assert await check(asking(entered)) == 2
        assert (await entered.run("Live again?")).text.endswith("Live again?")


async def test_an_agent_that_the_tool_makes_and_enters(helper, record, check):
    async def ask() -> str:
        async with helper() as agent:
            first = await agent.run("Why?")
            records = [r async for r in agent.stream("Really?", session=first.session)]
        return first.text + "".join(r.event.text for r in records if r.type == "model.responded")

    await record(ask)
    assert await check(ask) == 2


async def test_an_agent_that_the_tool_enters_for_good(helper, record, check):
    async def ask() -> str:
        return (await (await stack.enter_async_context(agent)).run("Why?")).text

    agent = helper()
    async with AsyncExitStack() as stack:
        await record(ask)
    async with AsyncExitStack() as stack:
        assert await check(ask) == 2
        assert (await agent.run("Live again?")).text.endswith("Live again?")


async def test_run_sync_in_a_sync_tool(helper, record, check):
    def ask() -> str:
        return helper().run_sync("Why?").text

    await record(ask, "Call ask ask ask.")
    assert await check(ask) == 2


async def test_one_call_runs_several_in_another_order_than_then(helper, record, check):
    order = [0, 1, 2, 3]

    async def ask(context: ToolContext) -> str:
        agent = helper()
        jobs = [("Why?", f"{context.call_id}-a"), ("Why?", f"{context.call_id}-b")]
        jobs += [("How?", None), ("When?", None)]
        results = await asyncio.gather(*(agent.run(jobs[n][0], session=jobs[n][1]) for n in order))
        return " ".join(results[order.index(n)].text for n in range(4))

    await record(ask)
    order.reverse()
    assert await check(ask) == 2


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_nested_agents_and_a_change_in_the_innermost(
    helper, record, check, db, tmp_path, elsewhere
):
    def nested(system):
        middle = {"db": tmp_path / "other.db"} if elsewhere else {}
        inner = asking(helper(system=system), session="inner")
        return asking(helper(tools=[inner], **middle), "Call ask.")

    await record(nested("Be brief."))
    assert await check(nested("Be brief.")) == 2
    with pytest.raises(RequestChangedError) as caught:
        await check(nested("Be thorough."))
    assert str(caught.value).startswith("request 1 (event 4) of sub-agent 'inner' has changed")
    assert caught.value.diff.endswith("-Be brief.\n+Be thorough.")


async def test_a_sub_agent_that_stops_early_or_goes_further_is_named(helper, record, check):
    def ask(turns):
        return asking(helper(tools=[logs.broken], max_turns=turns), "Call broken.", "child")

    await helper(tools=[ask(2)]).run("Call ask.", session="s")
    with pytest.raises(RequestChangedError, match=r"2 \(event \d+\) of sub-agent 'child' was not"):
        await check(ask(1))
    await helper(tools=[ask(1)]).run("Call ask.", session="s")
    with pytest.raises(RequestChangedError, match="of sub-agent 'child' is one more"):
        await check(ask(2))


async def test_a_sub_agent_with_no_recording_fails_the_check(helper, record, check, tmp_path):
    ask = asking(helper(db=tmp_path / "other.db"))
    await record(ask)
    (tmp_path / "other.db").unlink()
    with pytest.raises(RequestChangedError, match="sub-agent of the tool 'ask' has no recording"):
        await check(ask)
    assert await check(ask, recorded_tools=["ask"]) == 2


async def test_a_sub_agent_in_a_thread_pool_is_not_linked_and_not_sent(helper, record, check):
    def ask() -> str:
        with ThreadPoolExecutor() as pool:
            return pool.submit(helper().run_sync, "Why?").result().text

    await record(ask)
    with pytest.raises(RequestChangedError, match="has no recording"):
        await check(ask)


async def test_a_sub_agent_that_starts_after_the_check_is_refused(helper, record, check):
    tasks, go = [], asyncio.Event()

    async def later():
        await go.wait()
        await helper().run("Why?")

    async def ask() -> str:
        tasks.append(asyncio.create_task(later()))
        return "started"

    await record(ask)
    tasks.pop().cancel()
    assert await check(ask) == 2
    go.set()
    with pytest.raises(InputError, match="check has ended"):
        await tasks.pop()


async def test_an_agent_beside_the_check_stays_live(helper, record, db):
    inside, done = asyncio.Event(), asyncio.Event()

    async def ask() -> str:
        inside.set()
        await done.wait()
        return "ok"

    done.set()
    await record(ask)
    inside.clear(), done.clear()
    checking = asyncio.create_task(Recording(db, "s").check(tools=[ask]))
    await inside.wait()
    assert (await helper().run("Live?")).text.endswith("Live?")
    done.set()
    assert await checking == 2


@pytest.mark.parametrize("how", ["yes", "approver", "resume"])
async def test_its_tools_are_guarded_as_the_parents_are(helper, record, check, how):
    ran, asked = [], []

    @tool(approval=True)
    def refund() -> str:
        ran.append("refund")
        return "refunded"

    def look() -> str:
        ran.append("look")
        return "seen"

    def approver(call):
        asked.append(call.name)
        return True

    async def ask() -> str:
        options = {"yes": {"yes": True}, "approver": {"approver": approver}}.get(how, {})
        agent = helper(tools=[refund, look], **options)
        result = await agent.run("Call refund look.")
        if result.status == "waiting":
            result = await agent.resume(result.session, approve=True)
        return result.text

    await record(ask)
    for options, expected in (
        ({}, ["look"]),
        ({"recorded_tools": ["look"]}, []),
        ({"yes": True}, ["look", "refund"]),
    ):
        ran.clear(), asked.clear()
        assert (await check(ask, **options), sorted(ran), asked) == (2, expected, [])


async def test_a_sub_agent_with_an_mcp_server(helper, record, check):
    served = McpServer(command=sys.executable, args=[str(ROOT / "tests/support/mcp_server.py")])
    ask = asking(helper(mcp={"shop": served}))
    await record(ask)
    assert await check(ask) == 2


async def test_a_call_that_ran_twice_over_a_crash_gives_its_recorded_result(helper, check):
    started, hang = asyncio.Event(), [True]

    @tool(idempotent=True)
    async def ask(context: ToolContext) -> str:
        result = await helper().run("Why?", session=context.call_id)
        started.set()
        if hang and hang.pop():
            await asyncio.Event().wait()
        return result.text

    async with helper(tools=[ask]) as agent:
        await agent.send("s", "Call ask.")
        await started.wait()
        await agent.suspend(0)
    await helper(tools=[ask]).resume("s")
    assert await check(ask) == 2


async def test_a_scripted_sub_agent_is_answered_from_its_recording(record, check, db):
    await record(asking(Agent(ScriptedModel("Then."), db=db)))
    today = ScriptedModel("Now.")
    assert (await check(asking(Agent(today, db=db))), today.requests) == (2, [])


async def test_a_test_may_still_put_a_script_or_a_stub_in_its_place(helper, record, check, db):
    async def ask() -> str:
        return "completed: Answer 0 to Why?"

    await record(asking(helper()))
    assert await check(ask) == 2
    script = ScriptedModel([testing.Call("broken"), "Answer 0 to Why?"])
    assert await check(asking(Agent(script, db=db, tools=[logs.broken]))) == 2
    assert "warehouse is down" in str(script.requests[1])


@pytest.mark.parametrize("key_env", [(), ("KEY_A", "KEY_B")])
async def test_no_key_is_needed(server, record, check, db, monkeypatch, key_env):
    async def ask() -> str:
        async with Agent("openai/test", db=db, transport="direct", key_env=key_env) as agent:
            return (await agent.run("Why?")).text

    with monkeypatch.context() as then:
        then.setenv("OPENAI_BASE_URL", server.url)
        for name in key_env or ["OPENAI_API_KEY"]:
            then.setenv(name, f"secret-{name}")
        await record(ask)
    assert await check(ask) == 2
