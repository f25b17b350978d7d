"""`run_sync` where an event loop is already running, as in a notebook's cell."""

import asyncio
import signal
import subprocess
import sys
from contextvars import ContextVar

import pytest

from support.runs import MODEL, agent_for, logged, types
from support.server import Call, Hold, Reply, until, until_sync
from turnlog import InputError
from turnlog.testing import Recording


async def test_it_answers_and_its_tools_see_the_callers_variables(db, serve):
    user = ContextVar("user")
    user.set("Zoë")

    def who() -> str:
        return user.get()

    async with agent_for(serve([Call("who"), "One.", "Two."]), db, tools=[who]) as agent:
        assert agent.run_sync("Go.", session="s").text == "One."
        assert (await agent.run("Again.", session="s")).text == "Two."
        with pytest.raises(InputError, match="the prompt is empty"):
            agent.run_sync("")
    assert logged(db, "tool.finished")[0].text == "Zoë"
    assert Recording(db, "s").check_sync(tools=[who]) == 3


async def test_it_refuses_to_wait_for_a_run_on_the_loop_that_it_holds_up(db, serve):
    hold = Hold()
    agent = agent_for(serve([Reply("One.", hold=hold)]), db)
    running = asyncio.create_task(agent.run("Go.", session="s"))
    await until(hold.reached.is_set)
    with pytest.raises(InputError, match="busy on the event loop"):
        agent.run_sync("Again.", session="s")
    hold.release()
    assert (await running).text == "One."


def test_an_interrupt_records_an_abort(db, serve):
    hold = Hold()
    server = serve([Reply("One", hold=hold)])
    program = f"""
import asyncio, turnlog
async def cell():
    try:
        turnlog.Agent({MODEL!r}, db={str(db)!r}, api_base={server.url!r}).run_sync("Go", session="s")
    except KeyboardInterrupt:
        print("interrupted")
asyncio.new_event_loop().run_until_complete(cell())
"""  # noqa: E501
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        until_sync(lambda: hold.reached.is_set() or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b"interrupted\n"
    assert types(db)[-1] == "run.aborted"
