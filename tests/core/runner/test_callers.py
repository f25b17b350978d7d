"""What a caller and a tool get: callbacks, typed answers and the tool's context."""

import asyncio
from dataclasses import dataclass

import pytest

from support.runs import agent_for, logged, records, said
from support.server import Call, Reply
from turnlog import InputError, ToolContext


def look() -> str:
    return "seen"


async def test_callbacks_come_in_the_order_of_the_log(db, serve):
    asking = Reply(["<thi", "nk>Hmm.</think>", "Looking."], calls=[Call("look")])
    server, heard = serve([asking, "Found."]), []

    def hear(name):
        return lambda value: heard.append((name, getattr(value, "name", value)))

    names = ["partial_reply", "reasoning_stream", "block_reply", "tool_call", "tool_result"]
    callbacks = {f"on_{name}": hear(name) for name in names}
    await agent_for(server, db, tools=[look]).run("Go.", **callbacks)
    assert heard == [
        ("reasoning_stream", "Hmm."),
        ("partial_reply", "Looking."),
        ("block_reply", "Looking."),
        ("tool_call", "look"),
        ("tool_result", "look"),
        ("partial_reply", "Found."),
        ("block_reply", "Found."),
    ]


async def test_a_slow_or_failing_callback_loses_no_event(db, serve):
    seen = []

    async def slow_and_failing(record):
        await asyncio.sleep(0.002)
        seen.append(record)
        raise RuntimeError("the channel is down")

    server = serve([Call("look"), Reply(["word "] * 50)])
    result = await agent_for(server, db, tools=[look]).run(
        "Go.", session="s", on_event=slow_and_failing, on_partial_reply=lambda text: 1 / 0
    )
    assert result.status == "completed" and seen == records(db)


async def test_no_reply_is_logged_and_withheld(db, serve):
    heard = []
    await agent_for(serve([Reply(["NO_", "REPLY"])]), db).run(
        "Go.", session="s", on_partial_reply=heard.append, on_block_reply=heard.append
    )
    assert heard == [] and logged(db, "model.responded")[0].text == "NO_REPLY"


async def test_a_misspelt_callback_is_refused(db, serve):
    with pytest.raises(InputError, match="on_partial"):
        await agent_for(serve([]), db).run("Go.", on_partial=print)


@dataclass
class Order:
    id: int
    shipped: bool


async def test_an_invalid_typed_answer_is_retried_in_the_log(db, serve):
    server = serve(['{"id": "seven"}', '```json\n{"id": 7, "shipped": true}\n```'])
    agent = agent_for(server, db)
    result = await agent.run("Order 7?", session="s", output_type=Order)
    assert result.output == Order(7, True)
    assert [check.error is None for check in logged(db, "output.checked")] == [False, True]
    assert "does not fit the schema" in said(server.requests[1].messages, "user")[-1]
    assert (await agent.resume("s", output_type=Order)).output == Order(7, True)


async def test_a_typed_answer_that_never_fits_fails_the_run(db, serve):
    server = serve(lambda body: "Seven.")
    result = await agent_for(server, db).run("Order 7?", output_type=Order)
    assert (result.status, result.output, len(server.requests)) == ("failed", None, 3)


async def test_a_tools_context_is_hidden_from_the_model_and_the_log(db, serve):
    def whose(context: ToolContext) -> bool:
        return context.session == "s" and context.context == {"tenant": "tenant-one"}

    server = serve([Call("whose"), "Done."])
    agent = agent_for(server, db, tools=[whose])
    await agent.run("Go.", session="s", context={"tenant": "tenant-one"})
    assert said(server.requests[1].messages, "tool") == ["true"]
    assert server.requests[0].body["tools"][0]["function"]["parameters"]["properties"] == {}
    assert "tenant-one" not in str(records(db))


@pytest.mark.parametrize("key", ["sk-1234-hunter", 'sk-1234"hunter', "sk-1234\\hunter"])
async def test_a_key_that_a_tool_gives_back_is_masked_however_json_spells_it(db, serve, key):
    def settings(as_json: bool) -> object:
        return {"key": key} if as_json else key

    server = serve([[Call("settings", {"as_json": each}) for each in (False, True)], "Done."])
    await agent_for(server, db, tools=[settings], api_key=key).run("Go.", session="s")
    assert said(server.requests[1].messages, "tool") == ["[api_key]", '{"key":"[api_key]"}']
    assert "hunter" not in str(records(db))


async def test_a_placeholder_key_that_is_the_models_name_is_no_secret(db, serve):
    agent = agent_for(serve(["Hello."]), db, "openai/qwen2.5-7b", api_key="qwen2.5-7b")
    assert (await agent.run("Go.")).text == "Hello."


@pytest.mark.parametrize("redraws", [False, True])
async def test_ten_thousand_progress_updates_cost_what_they_say(db, serve, redraws):
    lines = [f"{number:07}\n" for number in range(10_000)]

    def build(context: ToolContext) -> str:
        so_far = ""
        for line in lines:
            so_far += line
            context.progress(so_far if redraws else line)
        return "built"

    await agent_for(serve([Call("build"), "Done."]), db, tools=[build]).run("Go.", session="s")
    progress = "".join(event.text for event in logged(db, "tool.progressed"))
    assert progress.endswith("".join(lines)) and len(progress) < 81_000
    assert db.stat().st_size < 300_000
