import re

import pytest

from support.runs import MODEL, actions, agent_for, error, is_summary, logged, rules, said, types
from support.server import Call, Reply, Usage
from turnlog import ModelSettings

OVERFLOW = error(400, "Your input exceeds the context window of this model.")


def chatter(turns, size=400):
    return [
        {"role": role, "content": f"<{role} {turn}> ".ljust(size, "x")}
        for turn in range(turns)
        for role in ("user", "assistant")
    ]


def summarising(answer="Answer.", summary="Summary."):
    return lambda body: summary if is_summary(body) else answer


def fetch(size: int) -> str:
    return "head " + "x" * size + " tail"


async def test_a_long_run_compacts_between_tool_turns(db, serve):
    turns = iter(range(30))

    def script(body):
        if is_summary(body):
            return "Fetched a lot."
        turn = next(turns, None)
        return "Done." if turn is None else [Call("fetch", {"size": 600 + turn})] * 2

    server = serve(script, window=3000)
    result = await agent_for(server, db, tools=[fetch], context_window=3000).run("Go.", session="s")
    assert (result.text, server.overflows) == ("Done.", 0)
    summaries = [request.body for request in server.requests if is_summary(request.body)]
    assert len(logged(db, "compaction.finished")) >= 3
    assert not any("tools" in body for body in summaries)
    assert all("Fetched a lot." in body["messages"][1]["content"] for body in summaries[1:])
    assert result.usage.calls == len(server.requests)


async def test_the_real_window_is_learnt_from_a_refusal(db, serve):
    server = serve(summarising(), window=2000)
    agent = agent_for(server, db)
    await agent.run("Go.", session="s", history=chatter(12))
    for _ in range(12):
        assert (await agent.run("y" * 800, session="s")).text == "Answer."
    assert server.overflows == 1
    reasons = [started.reason for started in logged(db, "compaction.started")]
    assert reasons[0] == "overflow" and set(reasons[1:]) == {"threshold"}


@pytest.mark.parametrize("window", [2000, None])
async def test_a_history_past_the_window_is_summarised_in_pieces(db, serve, window):
    def script(body):  # its refusal names no size
        return OVERFLOW if len(str(body["messages"])) > 8000 else summarising()(body)

    server, history = serve(script), chatter(25)
    agent = agent_for(server, db, context_window=window)
    assert (await agent.run("Go.", session="s", history=history)).text == "Answer."
    accepted = [r.messages for r in server.requests if len(str(r.messages)) <= 8000]
    assert len(accepted) > 3
    labels = set(re.findall(r"<\w+ \d+>", str(accepted)))
    assert labels == set(re.findall(r"<\w+ \d+>", str(history)))


async def test_a_huge_result_is_cut_for_the_model_and_whole_in_the_log(db, serve):
    server = serve([Call("fetch", {"size": 100_000}), "Done."], window=8000)
    await agent_for(server, db, tools=[fetch], context_window=8000).run("Go.", session="s")
    [seen] = said(server.requests[1].messages, "tool")
    assert re.fullmatch(r"head x+\n\[\.\.\. \d+ characters cut \.\.\.\]\nx+ tail", seen)
    assert logged(db, "tool.finished")[0].text == fetch(100_000)
    assert (rules(db), server.overflows) == (["oversized_result"], 0)


async def test_a_huge_result_in_an_unknown_window_does_not_wedge_the_session(db, serve):
    replies = [Call("fetch", {"size": 100_000}), "Done."]
    server = serve(lambda body: "Summary." if is_summary(body) else replies.pop(0), window=8000)
    assert (await agent_for(server, db, tools=[fetch]).run("Go.", session="s")).text == "Done."


async def test_endless_overflow_compacts_then_truncates_then_fails_and_goes_on(db, serve):
    refusing = True

    def script(body):
        return "Summary." if is_summary(body) else OVERFLOW if refusing else "Answer."

    call = {"id": "a", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}
    history = [
        *chatter(200, 2000),
        {"role": "user", "content": "Fetch."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": fetch(8000)},
    ]
    agent = agent_for(serve(script), db, context_window=1_000_000)
    result = await agent.run("Go.", session="s", history=history)
    assert (result.status, result.error.cause) == ("failed", "overflow")
    assert actions(db) == ["compact", "compact", "compact", "truncate"]
    refusing = False
    assert (await agent.run("Again.", session="s")).text == "Answer."


async def test_a_prompt_past_the_window_fails_and_leaves_the_session_usable(db, serve):
    agent = agent_for(serve(summarising(), window=2000), db)
    assert (await agent.run("x" * 50_000, session="s")).error.cause == "overflow"
    assert (await agent.run("Never mind.", session="s")).text == "Answer."


async def test_usage_from_before_a_compaction_triggers_no_other(db, serve):
    answers = [Reply("Full.", usage=Usage(9500, 10)), "Two.", "Three."]
    server = serve(lambda body: "Summary." if is_summary(body) else answers.pop(0))
    agent = agent_for(server, db, context_window=10_000)
    await agent.run("One.", session="s", history=chatter(20))
    for prompt in ("Two.", "Three."):
        await agent.run(prompt, session="s")
    assert len(logged(db, "compaction.started")) == 1


async def test_spend_is_not_taken_for_the_size_of_the_context(db, serve):
    usage = Usage(50_000, 10)
    turns = [Reply(calls=[Call("fetch", {"size": size})], usage=usage) for size in range(7)]
    server = serve([*turns, Reply("Done.", usage=usage)])
    agent = agent_for(server, db, tools=[fetch], context_window=370_000)
    assert (await agent.run("Go.", session="s")).usage.input == 400_000
    assert "compaction.started" not in types(db)


async def test_compacting_twice_keeps_the_summary_and_records_a_skip(db, serve):
    server = serve(summarising(summary="The code is 4711."))
    agent = agent_for(server, db)
    await agent.run("Go.", session="s", history=chatter(5))
    for _ in range(2):
        assert (await agent.compact("s")).status == "completed"
    await agent.run("The code?", session="s")
    assert [t for t in types(db) if t.startswith("compaction.")] == [
        "compaction.started",
        "compaction.finished",
        "compaction.skipped",
    ]
    assert "The code is 4711." in server.requests[-1].messages[0]["content"]


@pytest.mark.parametrize("blank", [Reply(" \n"), Reply(reasoning="Hmm."), "<think>Hmm.</think>"])
async def test_a_blank_summary_changes_nothing_and_its_cost_counts(db, serve, blank):
    server, history = serve(summarising(summary=blank)), chatter(17)
    prices = {MODEL: ModelSettings(input=1, output=1)}
    agent = agent_for(server, db, context_window=4000, models=prices, max_retries=1)
    result = await agent.run("Go.", session="s", history=history)
    assert result.text == "Answer." and server.requests[-1].messages[:-1] == history
    assert len(logged(db, "compaction.failed")) == 1 and result.usage.calls == 3
    assert result.usage.cost > logged(db, "model.responded")[-1].cost


@pytest.mark.parametrize("window", [4000, None])
async def test_the_output_limit_is_budgeted_too(db, serve, window):
    server = serve(summarising(), window=4000)
    agent = agent_for(server, db, context_window=window, max_tokens=3000)
    assert (await agent.run("Go.", session="s", history=chatter(8))).text == "Answer."
    assert server.overflows == (0 if window else 1)


async def test_a_summary_is_retried_and_reaches_no_callback(db, serve):
    replies = [error(429, "Rate limit reached"), Reply("Summary.", reasoning="Hmm."), "Answer."]
    heard = []
    callbacks = ("on_partial_reply", "on_block_reply", "on_reasoning_stream", "on_retry")
    await agent_for(serve(replies), db, context_window=4000).run(
        "Go.", session="s", history=chatter(17), **dict.fromkeys(callbacks, heard.append)
    )
    assert heard == ["Answer.", "Answer."] and actions(db) == ["retry"]


async def test_a_fallback_with_a_smaller_window_compacts_first(db, serve):
    def script(body):
        return error(404, "No such model") if body["model"] == "test-model" else summarising()(body)

    server = serve(script)
    small = {"openai/small": ModelSettings(context_window=2000)}
    agent = agent_for(server, db, fallbacks=["openai/small"], models=small)
    assert (await agent.run("Go.", session="s", history=chatter(20))).text == "Answer."
    assert all(request.tokens < 2000 for request in server.requests[1:])
