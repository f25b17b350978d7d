"""Servers that speak chat completions in a way of their own."""

import pytest

import turnlog
from support.runs import actions, agent_for, error, logged, rules
from support.server import Call, Raw, Reply, sse

both_transports = pytest.mark.parametrize("transport", ["direct", "litellm"])
CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}


def look() -> str:
    return "Seen."


def stream(*deltas, **last):
    def chunk(delta, finish=None, **fields):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return sse({"id": "c", "created": 1, "model": "m", "choices": choices, **fields})

    return Raw([*map(chunk, deltas), chunk({}, "stop", **last), b"data: [DONE]\n\n"])


@pytest.mark.parametrize(
    ("model", "transport"),
    [(m, t) for m in ("openai/devstral", "mistral/devstral-latest") for t in ("auto", "litellm")],
)
async def test_a_server_that_wants_a_reply_after_each_result_gets_one(db, serve, model, transport):
    def mistral(body):
        roles = " ".join(message["role"] for message in body["messages"])
        if "tool user" in roles:
            return error(400, "Unexpected role 'user' after role 'tool'")
        return Call("look") if body["messages"][-1]["content"] == "Look." else "Hello."

    async with agent_for(
        serve(mistral), db, model, tools=[look], max_turns=1, transport=transport
    ) as agent:
        for _ in range(2):
            assert (await agent.run("Look.", session="s")).error.cause == "limit"
            assert (await agent.run("Hello?", session="s")).text == "Hello."
    assert (actions(db), rules(db).count("user_after_result")) == (["repair"], 2)


def deepseek(replies):
    def answer(body):
        if any(m.get("tool_calls") and not m.get("reasoning_content") for m in body["messages"]):
            words = "The `reasoning_content` in the thinking mode must be passed back to the API."
            return error(400, words)
        return replies.pop(0)

    return answer


@both_transports
async def test_a_server_that_wants_reasoning_keeps_the_real_and_gets_a_stand_in(
    db, serve, transport
):
    replies = [Reply(reasoning="Real.", calls=[Call("look")]), Call("look"), "Done."]
    server = serve(deepseek([*replies, Call("look"), "Again."]))
    async with agent_for(server, db, tools=[look], transport=transport) as agent:
        assert (await agent.run("Go.", session="s")).text == "Done."
        assert (await agent.run("Go.", session="s")).text == "Again."
    assert server.requests[-1].messages[1]["reasoning_content"] == "Real."
    assert actions(db) == ["repair"] and set(rules(db)) == {"missing_reasoning"}


async def test_so_it_does_for_another_models_calls(db, serve):
    other = agent_for(serve([Call("look"), "Done."]), db, "anthropic/x", tools=[look])
    await other.run("Go.", session="s")
    agent = agent_for(serve(deepseek(["One.", "Two."])), db, tools=[look])
    assert [(await agent.run("And?", session="s")).text for _ in range(2)] == ["One.", "Two."]
    assert actions(db) == ["repair"]


async def test_a_server_that_refuses_reasoning_is_sent_no_more(db, serve):
    def answer(body):
        if any("reasoning_content" in message for message in body["messages"]):
            return error(400, "property 'reasoning_content' is unsupported")
        return Reply("Hello.", reasoning="Hm.")

    agent = agent_for(serve(answer), db)
    assert {(await agent.run("Hi", session="s")).text for _ in range(4)} == {"Hello."}
    assert actions(db) == ["repair"]


async def test_a_server_that_wants_short_ids_gets_them(db, serve):
    def answer(body):
        for message in body["messages"]:
            if len(call_id := message.get("tool_call_id", "x" * 9)) != 9 or not call_id.isalnum():
                rule = "but must be a-z, A-Z, 0-9, with a length of 9."
                return error(400, f"Tool call id was {call_id} {rule}")
        return Call("look") if len(body["messages"]) < 5 else "Done."

    assert (
        await agent_for(serve(answer), db, tools=[look]).run("Go.", session="s")
    ).text == "Done."
    assert actions(db) == ["repair"]


ENCRYPTED = {"type": "reasoning.encrypted", "data": "SIG1", "id": "a", "index": 0}
THOUGHT = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}


@both_transports
@pytest.mark.parametrize("model", ["openai/x", "openrouter/google/gemini-3-pro-preview"])
@pytest.mark.parametrize(
    ("fragments", "whole"),
    [
        ([ENCRYPTED], [ENCRYPTED]),
        (
            [THOUGHT | {"text": "H"}, THOUGHT | {"text": "m."}, THOUGHT | {"signature": "SIG2"}],
            [THOUGHT | {"text": "Hm.", "signature": "SIG2"}],
        ),
        ([THOUGHT | {"text": "Hm."}, ENCRYPTED], [THOUGHT | {"text": "Hm."}, ENCRYPTED]),
    ],
)
async def test_reasoning_details_are_joined_and_go_back(
    db, serve, transport, model, fragments, whole
):
    deltas = ({"reasoning_details": [each], "reasoning": each.get("text")} for each in fragments)
    server = serve([stream(*deltas, {"tool_calls": [CALL]}), "Done."])
    await agent_for(server, db, model, tools=[look], transport=transport).run("Go.")
    assert server.requests[1].messages[1]["reasoning_details"] == whole


@pytest.mark.parametrize(
    "contents",
    [
        [[{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}], "Paris"],
        [[{"type": "thinking", "thinking": "hm"}], [{"type": "text", "text": "Par"}], "is"],
        [[{"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]}, "Paris"]],
    ],
)
async def test_content_may_be_a_list_of_parts(db, serve, contents):
    server = serve([stream(*({"content": content} for content in contents))])
    await agent_for(server, db).run("France?", session="s")
    [reply] = logged(db, "model.responded")
    assert (reply.text, reply.reasoning, len(server.requests)) == ("Paris", "hm", 1)


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 32000 tokens. However, you requested 41279 tokens"
        " (25279 in the messages, 16000 in the completion).",
        "input length and `max_tokens` exceed context limit: 25279 + 16000 > 32000, decrease input"
        " length or `max_tokens` and try again",
        "'max_tokens' or 'max_completion_tokens' is too large: 16000. This model's maximum context"
        " length is 32000 tokens and your request has 25279 input tokens (16000 > 32000 - 25279).",
        "This endpoint's maximum context length is 32000 tokens. However, you requested about"
        " 41279 tokens (25279 of text input, 16000 in the output).",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 32000. Given: 25279"
        " `inputs` tokens and 16000 `max_new_tokens`",
        "Requested token count exceeds the model's maximum context length of 32000 tokens. You"
        " requested a total of 41279 tokens: 25279 tokens from the input messages and 16000 tokens"
        " for the completion.",
    ],
)
@pytest.mark.parametrize("characters", [60_000, 101_000, 140_000])
async def test_the_output_limit_is_lowered_where_the_input_fits(db, serve, words, characters):
    server = serve(lambda body: error(400, words) if body["max_tokens"] > 6721 else "Hello.")
    prompt = "x" * characters
    assert (await agent_for(server, db, max_tokens=16_000).run(prompt)).text == "Hello."
    _, second = server.requests
    assert second.messages[-1]["content"] == prompt and second.body["max_tokens"] > 5000


TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}


@both_transports
@pytest.mark.parametrize("model", ["openai/openrouter/auto", "openrouter/openai/gpt-4o"])
async def test_the_cost_that_a_gateway_reports_comes_first(db, serve, model, transport):
    server = serve([stream({"content": "Hello."}, usage=TOKENS | {"cost": 0.0421})])
    result = await agent_for(server, db, model, transport=transport).run("Hi", session="s")
    assert result.usage.cost == 0.0421 and logged(db, "model.responded")[0].billed
    with turnlog.open(db) as log:
        log.rebuild()
        assert log.sql("SELECT cost FROM model_calls") == [{"cost": 0.0421}]


async def test_it_counts_towards_the_limit(db, serve):
    server = serve([stream({"tool_calls": [CALL]}, usage=TOKENS | {"cost": 0.0421})])
    agent = agent_for(server, db, "openrouter/openrouter/auto", tools=[look], max_cost=0.04)
    assert "spent $0.0421" in (await agent.run("Go.")).error.message


@pytest.mark.parametrize("cost", [-1, "free", True, None])
async def test_a_reported_cost_that_is_no_amount_gives_way_to_the_table(db, serve, cost):
    server = serve([stream({"content": "Hello."}, usage=TOKENS | {"cost": cost})])
    result = await agent_for(server, db, "openai/gpt-4o").run("Hi", session="s")
    assert result.usage.cost == 0.0035 and not logged(db, "model.responded")[0].billed
