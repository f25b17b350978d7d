import asyncio
import logging

import pytest

from support.refusing import REFUSAL, commits_wait_then_fail
from support.server import Hold, Reply, ScriptedServer, until
from turnlog import Agent, StoreError


@pytest.mark.parametrize("answered", [False, True], ids=["its abort", "its end"])
async def test_a_cancelled_caller_stays_cancelled_when_a_commit_fails(db, caplog, answered):
    caplog.set_level(logging.DEBUG, "turnlog")
    with ScriptedServer([Reply("So far", hold=(hold := Hold()))]) as server:
        agent = Agent("openai/test", api_base=server.url, db=db)
        running = asyncio.create_task(agent.run("Talk"))
        await until(hold.reached.is_set)
        with commits_wait_then_fail(db):
            if answered:
                hold.release()
                await until(lambda: "run.completed" in caplog.text)
            running.cancel()
            await asyncio.sleep(0.05)
        with pytest.raises(asyncio.CancelledError) as caught:
            await running
    assert isinstance(caught.value.__cause__, StoreError)
    assert REFUSAL in str(caught.value.__cause__)
