import asyncio
import subprocess
import sys
from itertools import groupby

import pytest

from support.runs import MODEL, agent_for, logged, records, said
from support.server import Call, Reply
from turnlog import InputError, ToolContext


def echo(body):
    return Reply(["re: ", said(body["messages"], "user")[-1]], delay=0.002)


async def test_runs_of_one_session_go_in_the_order_asked(db, serve):
    server, prompts = serve(echo), [f"prompt {n}" for n in range(10)]
    async with agent_for(server, db) as one, agent_for(server, db) as other:
        results = await asyncio.gather(
            *((one, other)[n % 2].run(prompt, session="s") for n, prompt in enumerate(prompts))
        )
    assert [result.text for result in results] == [f"re: {prompt}" for prompt in prompts]
    assert said(server.requests[-1].messages, "user") == prompts


async def test_sessions_run_together_up_to_the_limit(db, serve):
    running, most, three = set(), 0, asyncio.Event()

    async def work(context: ToolContext) -> str:
        nonlocal most
        running.add(context.session)
        most = max(most, len(running))
        if len(running) == 3:
            asyncio.get_running_loop().call_later(0.1, three.set)
        await three.wait()
        running.remove(context.session)
        return "ok"

    server = serve(lambda body: "Done." if said(body["messages"], "tool") else Call("work"))
    async with agent_for(server, db, tools=[work], max_concurrent_runs=3) as agent:
        await asyncio.gather(*(agent.run("Go.") for _ in range(9)))
    assert most == 3


def delegating(body):
    if said(body["messages"], "user")[-1] == "Help." or body["messages"][-1]["role"] == "tool":
        return body["messages"][-1]["content"]
    return Call("delegate")


async def test_a_run_inside_a_tool_borrows_its_parents_slot(db, serve):
    call_ids = []

    async def delegate(context: ToolContext) -> str:
        call_ids.append(context.call_id)
        return (await agent.run("Help.", session="child")).text

    async with agent_for(serve(delegating), db, tools=[delegate], max_concurrent_runs=1) as agent:
        result, _ = await asyncio.gather(
            agent.run("Go.", session="s"), agent.run("Help.", session="child")
        )
    parent = logged(db, "run.started", "child")[-1].parent
    assert (result.text, parent.session, parent.run) == ("Help.", "s", result.run)
    assert [parent.call] == call_ids


async def test_a_tool_cannot_wait_for_its_own_session(db, serve):
    async def delegate() -> str:
        with pytest.raises(InputError, match="its own session"):
            await agent.run("Help.", session="s")
        return "refused"

    agent = agent_for(serve(delegating), db, tools=[delegate])
    assert (await agent.run("Go.", session="s")).text == "refused"


def test_eight_processes_lose_and_interleave_nothing(db, serve):
    server = serve(echo)
    program = f"""
import sys, turnlog
agent = turnlog.Agent({MODEL!r}, db={str(db)!r}, api_base={server.url!r})
for turn in range(5):
    prompt = f"{{sys.argv[1]}}.{{turn}}"
    assert agent.run_sync(prompt, session=sys.argv[2]).text == f"re: {{prompt}}"
"""
    sessions = dict(enumerate(["shared"] * 5 + ["a", "b", "c"]))
    processes = [
        subprocess.Popen([sys.executable, "-c", program, str(number), session])
        for number, session in sessions.items()
    ]
    assert [process.wait() for process in processes] == [0] * 8
    for session in set(sessions.values()):
        prompts = [f"{n}.{turn}" for n in sessions if sessions[n] == session for turn in range(5)]
        assert sorted(added.text for added in logged(db, "input.added", session)) == prompts
        assert len(list(groupby(record.run for record in records(db, session)))) == len(prompts)
