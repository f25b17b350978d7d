import pytest

import turnlog
from turnlog import Agent, InputError, tool
from turnlog.testing import Call, ScriptedModel


@tool(approval=True)
def pay(dollars: int) -> str:
    return "paid"


async def test_a_result_names_its_request_so_a_decision_sent_twice_counts_once(db):
    script = [Call("pay", {"dollars": 5}), Call("pay", {"dollars": 5000}), "Done."]
    agent = Agent(ScriptedModel(script), db=db, tools=[pay])
    first = await agent.run("Pay", session="s")
    second = await agent.resume("s", approve=True, request=first.request)
    with pytest.raises(InputError):
        await agent.resume("s", approve=True, request=first.request)
    last = await agent.resume("s", approve=False, request=second.request)
    with turnlog.open(db) as log:
        asked = [record.seq for record in log.events("s", types="approval.requested")]
        outcomes = [record.event.outcome for record in log.events("s", types="tool.finished")]
    assert [first.request, second.request, last.request] == [*asked, None]
    assert outcomes == ["ok", "denied"]
