"""One log, reached by two: under another spelling, or beside a process that has frozen."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

import turnlog
from turnlog import Agent, InputError
from turnlog.testing import Call, ScriptedModel

FROZEN_IN_A_POST = """
import os, signal, sys
from turnlog.store.opening import connect
with connect(sys.argv[1], "write").posting("stuck"):
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def answering(location):
    return Agent(ScriptedModel(lambda request: "Hello."), db=location)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("in_a_thread", [False, True])
async def test_a_tool_cannot_wait_for_its_own_session_by_any_spelling(location, in_a_thread):
    if location.startswith("postgres"):
        spelling = location.replace("127.0.0.1", "localhost")
    else:
        os.symlink(location, spelling := f"{location}.link")

    async def delegate() -> str:
        inner = answering(spelling)
        with pytest.raises(InputError, match="its own session"):
            if in_a_thread:
                await asyncio.to_thread(inner.run_sync, "Help.", session="s")
            else:
                await inner.run("Help.", session="s")
        return "refused"

    model = ScriptedModel([Call("delegate"), "Done."])
    await Agent(model, db=location, tools=[delegate]).run("Go.", session="s")
    assert model.requests[-1]["messages"][-1]["content"] == "refused"


async def test_a_session_of_the_same_name_in_another_log_is_not_its_own(location, tmp_path):
    async def delegate() -> str:
        return (await answering(tmp_path / "other.db").run("Help.", session="s")).text

    model = ScriptedModel([Call("delegate"), "Done."])
    await Agent(model, db=location, tools=[delegate]).run("Go.", session="s")
    assert model.requests[-1]["messages"][-1]["content"] == "Hello."


async def test_a_frozen_post_holds_up_no_other_session_and_is_ended(postgres):
    async with answering(postgres) as agent:
        command = [sys.executable, "-c", FROZEN_IN_A_POST, postgres]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as frozen:
            try:
                await asyncio.to_thread(frozen.stdout.readline)
                stuck = [
                    asyncio.create_task(agent.send("stuck", text, mode="followup"))
                    for text in "abc"
                ]
                await asyncio.sleep(0.1)
                assert (await agent.run("Hi.", session="other")).text == "Hello."
                assert not any(post.done() for post in stuck)
                assert await asyncio.gather(*stuck) == [True] * 3
            finally:
                frozen.send_signal(signal.SIGKILL)
    with turnlog.open(postgres) as log:
        prompts = [record.event.text for record in log.events("stuck", types="input.added")]
    assert prompts == ["a", "b", "c"]
