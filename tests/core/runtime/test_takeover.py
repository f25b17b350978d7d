"""What recovery does with the runs that a dead process left."""

import asyncio
import signal
import subprocess
import sys
import warnings
from contextlib import closing

import pytest

import turnlog
from support.runs import MODEL, agent_for, logged, said, types
from support.server import Call, Hold, Reply, until, until_sync
from turnlog import ToolContext, tool
from turnlog.store import inbox
from turnlog.store.opening import connect

SERVICE = """
import asyncio, os, signal, sys, turnlog
model, db, url, idempotent, *prompts = sys.argv[1:]

@turnlog.tool(idempotent=True)
async def hog() -> str:
    await asyncio.sleep(0.3)  # so that the other runs are under way
    os.kill(os.getpid(), signal.SIGKILL)

@turnlog.tool(idempotent=idempotent == "True")
async def delegate(depth: int, context: turnlog.ToolContext) -> str:
    prompt = "Hold." if depth == 1 else f"Delegate {depth - 1}."
    return (await helper.run(prompt)).text

def channel(session):
    return {"on_result": lambda result: print(session, result.status, result.error, flush=True)}

helper = turnlog.Agent(model, db=db, api_base=url, tools=[delegate])

async def main():
    options = {"tools": [hog, delegate], "channel": channel, "max_concurrent_runs": 4}
    async with turnlog.Agent(model, db=db, api_base=url, **options) as agent:
        for number, prompt in enumerate(prompts):
            await agent.send(f"s{number}", prompt)
        await agent.recover()
asyncio.run(main())
"""


def service(db, server, *prompts, idempotent=True):
    arguments = MODEL, db, server.url, str(idempotent), *prompts
    return subprocess.Popen(
        [sys.executable, "-c", SERVICE, *arguments], stdout=subprocess.PIPE, text=True
    )


def statuses(db):
    with turnlog.open(db) as log:
        return log.sql("SELECT session, status, message, parent_session FROM runs")


def test_recovery_gives_up_on_the_run_that_kills_its_process_and_on_no_other(db, serve):
    def script(body):
        if said(body["messages"], "user") == ["Hog."]:
            return Call("hog")
        return Reply(["Slow ", "answer."], delay=0.4)

    server, codes = serve(script), []
    for prompts in [("Hi.", "Hog.", "Hi."), *[()] * 4]:
        with service(db, server, *prompts) as process:
            told = process.stdout.read()
        codes.append(process.returncode)
    assert codes == [-signal.SIGKILL] * 4 + [0]
    assert "s1 aborted" in told and "gave up after 3 resumes with no progress" in told
    assert "the tool hog" in logged(db, "run.aborted", "s1")[0].message
    assert [event.outcome for event in logged(db, "tool.finished", "s1")] == ["unknown"]
    assert [types(db, session)[-1] for session in ("s0", "s2")] == ["run.completed"] * 2


def test_a_run_that_gets_further_each_time_is_never_given_up(db, serve):
    holds = [Hold() for _ in range(5)]
    steps = [step for hold in holds for step in (Call("no_such_tool"), Reply("…", hold=hold))]
    server = serve([*steps, "Done."])
    for number, hold in enumerate(holds):
        with service(db, server, *["Go."] * (number == 0)) as process:
            until_sync(hold.reached.is_set)
            process.kill()
    with service(db, server) as process:
        assert process.stdout.read() == "s0 completed None\n"


async def test_a_shutdown_is_no_crash(db, serve):
    holds = [Hold() for _ in range(5)]
    server = serve([*(Reply("…", hold=hold) for hold in holds), "Done."])
    for hold in holds:
        async with agent_for(server, db) as agent:
            await (agent.send("s", "Go.") if hold is holds[0] else agent.recover())
            await until(hold.reached.is_set, 20)
            await agent.suspend()
    await agent_for(server, db).recover()
    assert types(db)[-1] == "run.completed"


@pytest.mark.parametrize("idempotent", [True, False])
@pytest.mark.parametrize("how", ["recover", "abort"])
def test_the_runs_of_sub_agents_are_closed(db, serve, idempotent, how):
    hold = Hold()

    def script(body):
        prompt = said(body["messages"], "user")[-1]
        if prompt == "Hold.":
            return Reply("Held.", hold=hold)
        answered = said(body["messages"], "tool")
        return "Done." if answered else Call("delegate", {"depth": int(prompt[-2])})

    server = serve(script)
    with service(db, server, *["Delegate 2."] * 4, idempotent=idempotent) as process:
        until_sync(lambda: len(server.requests) == 12)
        process.kill()
    hold.release()
    left = {row["session"] for row in statuses(db) if row["parent_session"]}
    if how == "recover":
        with service(db, server, idempotent=idempotent) as process:
            assert process.stdout.read().count("completed") == 4
    else:
        for number in range(4):
            assert asyncio.run(agent_for(server, db).abort(f"s{number}"))
    assert [row["status"] for row in statuses(db) if row["session"] in left] == ["aborted"] * 8
    with closing(connect(db, "read")) as log:
        assert inbox.unfinished_sessions(log) == []


async def test_a_resumed_tool_can_go_on_with_its_sub_agent(db, serve):
    hold = Hold()
    server = serve([Call("delegate"), Reply("…", hold=hold), "Helped.", "Done."])
    helper, results = agent_for(server, db), []

    @tool(idempotent=True)
    async def delegate() -> str:
        if hold.reached.is_set():
            await asyncio.sleep(0.2)  # recovery looks at the child first
            results.append(await helper.resume("child"))
        else:
            await helper.run("Help.", session="child")
            await asyncio.Event().wait()
        return "ok"

    async with agent_for(server, db, tools=[delegate]) as agent, helper:
        await agent.send("s", "Go.")
        await until(hold.reached.is_set)
        await helper.suspend(0)
        await agent.suspend(0)
    await agent.recover()
    assert [result.text for result in results] == ["Helped."]


@pytest.mark.parametrize("how", ["resume", "recover"])
async def test_going_on_without_the_runs_context_gives_a_warning(db, serve, how):
    hold, seen = Hold(), []

    def whose(context: ToolContext) -> str:
        seen.append(context.context)
        return "ok"

    server = serve([Reply("…", hold=hold), Call("whose"), "Done."])
    async with agent_for(server, db, tools=[whose]) as agent:
        running = asyncio.create_task(agent.run("Go.", session="ticket-7", context={"user": 1}))
        await until(hold.reached.is_set)
        await agent.suspend()
        await running
    with pytest.warns(RuntimeWarning, match="session 'ticket-7' began with a context"):
        await (agent.resume("ticket-7") if how == "resume" else agent.recover())
    assert seen == [None]


@pytest.mark.parametrize("context", [None, {}])
async def test_there_is_no_warning_where_no_context_is_lost(db, serve, context):
    @tool(approval=True)
    def pay() -> str:
        return "paid"

    agent = agent_for(serve([Call("pay"), "Done."]), db, tools=[pay])
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        await agent.run("Pay.", session="s", context=context)
        assert (await agent.resume("s")).status == "waiting"
        assert (await agent.resume("s", approve=True, context=context)).text == "Done."
