"""Whole runs on what the real services sent."""

import json

import pytest

import turnlog
from support.exchanges import (
    each_exchange,
    exchange,
    items_sent,
    needs_exchanges,
    replies_of,
    without_nulls,
)
from support.runs import actions, agent_for, logged, rules
from support.server import MODELS, Raw, ScriptedServer

pytestmark = needs_exchanges


def tools_of(found):
    names = {call["name"] for turn in found["turns"] for call in turn["expected"]["calls"]}
    return [turnlog.tool(name=name)(lambda: "done") for name in sorted(names)]


async def play(db, name, *more, **options):
    """Runs until the recorded replies and `more` are used up."""
    found = exchange(name)
    results = []
    with ScriptedServer([*replies_of(found), *more], strict=False) as server:
        async with agent_for(server, db, found["model"], tools=tools_of(found), **options) as agent:
            while server.script:
                results.append(await agent.run("Go on.", session="s"))
    return found, server, results


@each_exchange()
async def test_each_reply_goes_back_as_it_came_and_the_log_has_the_bytes(db, name):
    found, server, results = await play(db, name, "Bye.")
    assert {result.status for result in results} == {"completed"} and actions(db) == []
    expected = [item for turn in found["turns"] for item in turn["expected"]["items"]]
    if name == "responses-cut-in-a-call":  # a repair mends what no provider would take
        expected[0]["arguments"] = "{}"
    sent = items_sent(found["protocol"], server.requests[-1].body)
    assert without_nulls(sent) == without_nulls(expected)
    with turnlog.open(db) as log:
        for number, received in enumerate(server.requests, 1):
            assert log.raw_request("s", number) == received.data


def opaque_values(value):
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in ("signature", "thoughtSignature", "encrypted_content", "data"):
                yield inner
            yield from opaque_values(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from opaque_values(inner)


@each_exchange()
async def test_a_signature_or_encrypted_item_is_stored_once(db, tmp_path, name):
    found, _, _ = await play(db, name, "And?", "Bye.")
    with turnlog.open(db) as log:
        log.export(tmp_path / "log.jsonl")
    stored = (tmp_path / "log.jsonl").read_text()
    values = list(opaque_values([turn["expected"]["items"] for turn in found["turns"]]))
    for value in filter(None, values):
        assert stored.count(value) == values.count(value)


@each_exchange()
@pytest.mark.parametrize("other", MODELS.values())
async def test_another_model_gets_what_it_can_read(db, serve, name, other):
    found, _, _ = await play(db, name, "Bye.")
    server = serve(["Hello."])
    result = await agent_for(server, db, other, tools=tools_of(found)).run("Hi", session="s")
    assert result.text == "Hello."
    sent = server.requests[0].data.decode()
    for turn in found["turns"]:
        assert json.dumps(turn["expected"]["text"][:10].strip(), ensure_ascii=False)[1:-1] in sent
        assert not any(
            value in sent for value in filter(None, opaque_values(turn["expected"]["items"]))
        )


async def test_an_empty_end_turn_after_a_result_is_paid_for_once(db):
    _, server, [result] = await play(db, "anthropic-empty-end-turn")
    assert (result.status, result.text, len(server.requests)) == ("completed", "", 2)


async def test_an_empty_end_turn_is_no_answer_to_a_prompt(db, serve):
    found = exchange("anthropic-empty-end-turn")
    server = serve([replies_of(found)[1], "Hello."])
    result = await agent_for(server, db, found["model"]).run("Hi", session="s")
    assert (result.text, actions(db)) == ("Hello.", ["retry"])


async def test_a_paused_turn_goes_on_and_its_summed_input_is_not_the_contexts_size(db):
    found = exchange("anthropic-web-search")
    [turn] = found["turns"]
    start, end = turn["stream"].split(b"event: message_delta")
    tokens = b'"input_tokens":%d' % turn["expected"]["usage"]["input"]
    assert tokens in end
    end = end.replace(b"end_turn", b"pause_turn").replace(tokens, b'"input_tokens":404500')
    with ScriptedServer([Raw([start, b"event: message_delta", end]), "Done."], strict=False) as at:
        agent = agent_for(at, db, found["model"], context_window=200_000)
        result = await agent.run("Search.", session="s")
    assert result.text == turn["expected"]["text"] + "\n\nDone."
    assert without_nulls(at.requests[1].messages[-1]["content"]) == turn["expected"]["items"]
    assert result.usage.input >= 404_500
    assert logged(db, "compaction.started") == rules(db) == []


async def test_the_flex_tier_costs_half(db):
    found, _, _ = await play(db, "responses-flex-tier", "Bye.")
    reply, usage = logged(db, "model.responded")[0], found["turns"][0]["expected"]["usage"]
    assert reply.tier == "flex"
    assert reply.cost == pytest.approx((usage["input"] * 1.25 + usage["output"] * 10) / 2e6)


@pytest.mark.parametrize("name", ["responses-web-search", "anthropic-web-search"])
async def test_a_search_has_its_fee(db, name):
    await play(db, name)
    [reply] = logged(db, "model.responded")
    tokens, rates = reply.usage, reply.rates
    of_tokens = tokens.input * rates.input + tokens.output * rates.output
    of_tokens += tokens.cache_read * rates.cache_read
    assert reply.searches and reply.cost == pytest.approx(of_tokens / 1e6 + reply.searches * 0.01)


async def test_the_providers_own_words_are_logged(db):
    await play(db, "gemini-signed-call")
    reply = logged(db, "model.responded")[0]
    assert reply.served_by == "gemini-3.1-pro-preview" and "promptTokenCount" in reply.raw_usage
