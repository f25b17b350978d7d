import pytest

from support.runs import agent_for, logged, said, types
from support.server import Call
from turnlog import InputError, tool

BATCH = [Call("look"), Call("pay", {"amount": 5}), Call("pay", {"amount": 500})]


@pytest.fixture
def done():
    return []


@pytest.fixture
def tools(done):
    def look() -> str:
        done.append("look")
        return "seen"

    @tool(approval=True)
    async def pay(amount: int) -> str:
        done.append(amount)
        return "paid"

    return [look, pay]


async def test_a_batch_waits_whole_and_is_approved_once(db, serve, tools, done):
    server = serve([BATCH, "Paid."])
    waiting = await agent_for(server, db, tools=tools).run("Pay.", session="s")
    assert (waiting.status, len(waiting.pending), done) == ("waiting", 2, [])
    assert (await agent_for(server, db, tools=tools).resume("s")).status == "waiting"
    for _ in range(2):
        result = await agent_for(server, db, tools=tools).resume("s", approve=True, by="finance")
        assert (result.text, result.run) == ("Paid.", waiting.run)
    assert sorted(done, key=str) == [5, 500, "look"]
    assert [decision.by for decision in logged(db, "approval.decided")] == ["finance"]


async def test_a_denial_reaches_the_model_with_its_reason(db, serve, tools, done):
    server = serve([BATCH, "Not paid."])
    agent = agent_for(server, db, tools=tools)
    await agent.run("Pay.", session="s")
    await agent.resume("s", approve=False, reason="Over budget.")
    assert done == ["look"]
    assert said(server.requests[1].messages, "tool")[1] == "The user denied this call. Over budget."


async def test_an_approver_decides_each_call(db, serve, tools, done):
    async def small_sums(call):
        return "500" not in call.arguments

    await agent_for(serve([BATCH, "Ok."]), db, tools=tools, approver=small_sums).run(
        "Pay.", session="s"
    )
    [decision] = logged(db, "approval.decided")
    assert (decision.by, decision.approved, decision.denied) == ("small_sums", (1,), (2,))
    assert 500 not in done


async def test_a_prompt_for_a_waiting_session_is_queued(db, serve, tools):
    server = serve([BATCH, "Paid, and hello."])
    agent = agent_for(server, db, tools=tools)
    await agent.run("Pay.", session="s")
    assert (await agent.run("Hello?", session="s")).status == "waiting"
    await agent.resume("s", approve=True)
    assert server.requests[1].messages[-1] == {"role": "user", "content": "Hello?"}


async def test_a_waiting_run_can_be_aborted(db, serve, tools, done):
    agent = agent_for(serve([BATCH]), db, tools=tools)
    await agent.run("Pay.", session="s")
    assert await agent.abort("s")
    assert (await agent.resume("s", approve=True)).status == "aborted" and done == []


async def test_an_approval_is_not_spent_without_the_tool_or_on_another_request(db, serve, tools):
    server = serve([BATCH])
    await agent_for(server, db, tools=tools).run("Pay.", session="s")
    with pytest.raises(InputError, match="needs the tool"):
        await agent_for(server, db).resume("s", approve=True)
    with pytest.raises(InputError, match="not a request that waits"):
        await agent_for(server, db, tools=tools).resume("s", approve=True, request=1)
    assert types(db)[-1] == "approval.requested"
