"""A mistake in a caller's own code costs no more than it must, and never damages the log."""

import asyncio

import pytest

from support.runs import MODEL, agent_for, logged, records, types
from support.server import Call, Reply
from turnlog import InputError, ModelSettings, RawImage, ToolContext, tool


class Alarm(BaseException):
    """As `pytest.fail` and some timeout libraries raise."""


@tool(approval=True)
def pay() -> str:
    return "paid"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"thinking": 1024}, "thinking"),
        ({"params": {"reasoning_effort": {"effort": "high"}}}, "thinking"),
        ({"max_retries": None}, "max_retries"),
        ({"debounce": None}, "debounce"),
        ({"timeout": True}, "timeout"),
        ({"models": {MODEL: ModelSettings(context_window=1e5)}}, "window"),
        ({"tools": [tool(idempotent=1)(pay)]}, "tool 'pay'.*idempotent"),
        ({"system": ["Be brief."]}, "system"),
    ],
)
async def test_an_option_of_the_wrong_type_is_refused(db, serve, options, named):
    with pytest.raises(InputError, match=named):
        await agent_for(serve(["Hello."]), db, **options).run("Go.", session="s")
    assert not db.exists()


@pytest.mark.parametrize("given", [{"reason": None}, {"by": 42}])
async def test_so_is_such_a_decision_and_the_run_still_waits(db, serve, given):
    agent = agent_for(serve([Call("pay"), "Paid."]), db, tools=[pay])
    await agent.run("Pay.", session="s")
    with pytest.raises(InputError, match=next(iter(given))):
        await agent.resume("s", approve=True, **given)
    assert types(db)[-1] == "approval.requested"
    assert (await agent.resume("s", approve=True)).text == "Paid."


async def test_an_old_answer_that_does_not_fit_the_type_is_bad_input(db, serve):
    agent = agent_for(serve(["[1]"]), db)
    await agent.run("Count.", session="s", output_type=list[int])
    with pytest.raises(InputError, match="does not fit"):
        await agent.resume("s", output_type=dict[str, int])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit, Alarm])
async def test_whatever_a_callback_raises_every_run_goes_on(db, serve, error, is_async):
    seen = []

    def failing(record):
        seen.append(record)
        raise error

    async def failing_later(record):
        failing(record)

    async with agent_for(serve(lambda body: Reply(["word "] * 5)), db) as agent:
        results = await asyncio.gather(
            agent.run("Go.", session="s", on_event=failing_later if is_async else failing),
            agent.run("Go."),
        )
    assert [result.status for result in results] == ["completed"] * 2 and seen == records(db)


@pytest.mark.parametrize("error", [asyncio.CancelledError, Alarm])
async def test_whatever_a_tool_raises_is_its_result(db, serve, error):
    def failing() -> str:
        raise error

    agent = agent_for(serve([Call("failing"), "Done."]), db, tools=[failing])
    assert (await agent.run("Go.", session="s")).text == "Done."
    [finished] = logged(db, "tool.finished")
    assert (finished.outcome, finished.text) == ("error", error.__name__)


@pytest.mark.parametrize(
    ("error", "raised"),
    [(KeyError, KeyError), (Alarm, Alarm), (asyncio.CancelledError, RuntimeError)],
)
async def test_whatever_an_approver_raises_reaches_the_caller(db, serve, error, raised):
    async def failing(call):
        raise error

    agent = agent_for(serve([Call("pay"), "Paid."]), db, tools=[pay], approver=failing)
    with pytest.raises(raised):
        await agent.run("Pay.", session="s")
    assert (await agent.resume("s", approve=True)).text == "Paid."


async def test_progress_that_is_not_text_costs_no_result(db, serve):
    def build(context: ToolContext) -> str:
        context.progress(b"half")
        context.progress(0.5)
        return "built"

    await agent_for(serve([Call("build"), "Done."]), db, tools=[build]).run("Go.", session="s")
    assert logged(db, "tool.finished")[0].text == "built"


@pytest.mark.parametrize("fields", [("iVBORw0KGgo=",), (b"", 7)])
async def test_an_ill_made_image_is_the_tools_error(db, serve, fields):
    def shoot() -> RawImage:
        return RawImage(*fields)

    await agent_for(serve([Call("shoot"), "Done."]), db, tools=[shoot]).run("Go.", session="s")
    assert "RawImage takes" in logged(db, "tool.finished")[0].text
