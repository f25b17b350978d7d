"""What a run sends on each protocol, and what it makes of each way that a reply can end."""

import json
import subprocess
import sys

import pytest
from PIL import Image

import turnlog
from support.cli import TURNLOG, refused
from support.runs import actions, agent_for, error, logged, rules
from support.server import MODELS, Call, Error, Raw, Reply, Usage, sse

each_protocol = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
HAIKU, OPUS = "anthropic/claude-haiku-4-5", "anthropic/claude-opus-4-6"
GPT = "openai/responses/gpt-5.2"
FLASH_2, FLASH_3 = "gemini/gemini-2.5-flash", "gemini/gemini-3-flash-preview"


def add(a: int, b: int = 1) -> int:
    """Adds."""
    return a + b


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


def adaptive(effort):
    thinking = {"type": "adaptive", "display": "summarized"}
    return {"thinking": thinking, "output_config": {"effort": effort}}


def thoughts(**config):
    return {"thinkingConfig": {"includeThoughts": True, **config}}


@pytest.mark.parametrize(
    ("model", "thinking", "max_tokens", "sent"),
    [
        (HAIKU, None, None, {}),
        (HAIKU, "off", None, {"thinking": {"type": "disabled"}}),
        (HAIKU, "minimal", None, budget(1024)),
        (HAIKU, "high", None, budget(4096)),
        (HAIKU, "high", 2000, budget(1500)),
        (HAIKU, "high", 1000, {}),
        (HAIKU, "3000", None, budget(3000)),
        (HAIKU, "3000", 2000, budget(1999)),
        (OPUS, "low", None, adaptive("low")),
        (OPUS, "xhigh", None, adaptive("high")),
        (OPUS, "max", None, adaptive("max")),
        (GPT, "off", None, {"reasoning": {"effort": "none"}}),
        (GPT, "xhigh", None, {"reasoning": {"effort": "xhigh"}}),
        (GPT, "2000", None, {"reasoning": {"effort": "medium"}}),
        ("openai/gpt-5.2", "off", None, {"reasoning_effort": "none"}),
        ("openai/gpt-4o", "off", None, {}),
        (FLASH_2, "off", None, {"thinkingConfig": {"thinkingBudget": 0}}),
        (FLASH_2, "medium", None, thoughts(thinkingBudget=2048)),
        (FLASH_2, "700", None, thoughts(thinkingBudget=700)),
        (FLASH_3, "high", None, thoughts(thinkingLevel="HIGH")),
        (FLASH_3, "max", None, thoughts(thinkingLevel="HIGH")),
    ],
)
async def test_thinking_is_asked_for_in_the_models_terms(
    db, serve, model, thinking, max_tokens, sent
):
    server = serve(["Hello."])
    await agent_for(server, db, model, thinking=thinking, max_tokens=max_tokens).run("Hi")
    [received] = server.requests
    fields = received.body | received.body.get("generationConfig", {})
    names = "thinking", "output_config", "reasoning", "reasoning_effort", "thinkingConfig"
    assert {name: fields[name] for name in names if name in fields} == sent


async def test_a_refused_top_level_falls_to_high(db, serve):
    server = serve([error(400, "This model does not support effort level 'xhigh'."), "Hello."])
    await agent_for(server, db, thinking="xhigh").run("Hi")
    assert [each.body["reasoning_effort"] for each in server.requests] == ["xhigh", "high"]


async def test_responses_stores_nothing_and_keeps_arguments_optional(db, serve):
    server = serve([Reply(calls=[Call("add", {"a": 1})], reasoning="Hm.", signed=True), "Two."])
    agent = agent_for(server, db, "openai/gpt-5.6", tools=[add], max_tokens=500)
    assert (await agent.run("Add.")).text == "Two."
    path, body = server.requests[1].path, server.requests[1].body
    assert (path, body["store"], body["max_output_tokens"]) == ("/v1/responses", False, 500)
    assert body["tools"][0]["strict"] is False
    assert body["input"][1]["encrypted_content"]


async def test_commentary_is_not_the_answer_and_goes_back_with_its_phase(db, serve):
    def message(phase, text):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "role": "assistant", "phase": phase, "content": content}

    output = [message("commentary", "Let me think."), message("final_answer", "Paris.")]
    ended = sse({"type": "response.completed", "response": {"output": output}})
    server = serve([Raw([ended]), "Rome."])
    async with agent_for(server, db, GPT) as agent:
        assert (await agent.run("France?", session="s")).text == "Paris."
        await agent.run("Italy?", session="s")
    assert server.requests[1].body["input"][1:3] == output


async def test_openais_reasoning_models_get_their_name_for_the_limit(db, serve):
    server = serve(["Hello."])
    await agent_for(server, db, "openai/gpt-5.2", max_tokens=50).run("Hi")
    body = server.requests[0].body
    assert body["max_completion_tokens"] == 50 and "max_tokens" not in body


@pytest.mark.parametrize("model", [HAIKU, "openrouter/anthropic/claude-sonnet-4.6"])
async def test_claudes_cache_is_marked_where_each_request_ends(db, serve, model):
    server = serve([Call("add", {"a": 1}), Call("add", {"a": 2}), "Done."])
    await agent_for(server, db, model, tools=[add], system="Add.").run("Go.", session="s")
    body = server.requests[2].body
    messages = [*filter(None, [body.get("system")]), *body["messages"]]
    marked = [at for at, message in enumerate(messages) if "cache_control" in str(message)]
    assert marked == [0, 3, 5]
    assert logged(db, "run.started")[0].options.models[0].window >= 200_000
    assert all(reply.cost for reply in logged(db, "model.responded"))


async def test_a_users_own_cache_control_replaces_the_marks(db, serve):
    server, own = serve(["Hello."]), {"type": "ephemeral", "ttl": "1h"}
    await agent_for(server, db, HAIKU, params={"cache_control": own}).run("Hi")
    [received] = server.requests
    assert received.body["cache_control"] == own and received.data.count(b"cache_control") == 1


@each_protocol
async def test_a_results_image_and_error_reach_the_model(db, serve, tmp_path, model):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")

    def look():
        return turnlog.RawImage((tmp_path / "a.png").read_bytes())

    def fail():
        raise ValueError("broken")

    server = serve([[Call("look"), Call("fail")], "Seen."])
    await agent_for(server, db, model, tools=[look, fail]).run("Look.", session="s")
    sent = server.requests[1].data
    is_inside = model in (MODELS["anthropic"], MODELS["responses"])
    assert sent.count(b"iVBOR") == 1 and rules(db) == ["tool_images"] * (not is_inside)
    flag = {MODELS["anthropic"]: b'"is_error":true', MODELS["gemini"]: b'"response":{"error":'}
    assert sent.count(flag.get(model, b"broken")) == 1
    with turnlog.open(db) as log:
        assert log.raw_request("s") == sent
        assert json.dumps(log.request("s")["messages"]).count("iVBOR") == 1


@pytest.mark.parametrize(
    ("model", "search"),
    [(HAIKU, "web_search_20250305"), (GPT, "web_search"), (FLASH_3, "googleSearch")],
)
async def test_a_providers_own_tools_stand_beside_ours(db, serve, model, search):
    server, own = serve(["Hello."]), {"type": "some_tool"}
    params = {"web_search_options": {}, "server_tools": [own]}
    await agent_for(server, db, model, tools=[add], params=params).run("Hi")
    ours, given, searching = server.requests[0].body["tools"]
    assert "add" in str(ours) and given == own and search in str(searching)


@pytest.mark.parametrize(
    ("protocol", "finish", "cause"),
    [
        ("anthropic", "refusal", "content_filter"),
        ("anthropic", "schema_enforcement_failed", "no_answer"),
        ("gemini", "MALFORMED_FUNCTION_CALL", "no_answer"),
        ("gemini", "UNEXPECTED_TOOL_CALL", "no_answer"),
        ("gemini", "MISSING_THOUGHT_SIGNATURE", "bad_transcript"),
        ("gemini", "RECITATION", "content_filter"),
        ("gemini", "OTHER", "stream_cut"),
        ("responses", "content_filter", "content_filter"),
        ("responses", "server_shutdown", "stream_cut"),
    ],
)
async def test_a_failure_never_passes_as_an_answer(db, serve, protocol, finish, cause):
    reply = Reply("Well", calls=[Call("add", {"a": 1})], finish=finish, usage=Usage(7, 2))
    agent = agent_for(serve([reply]), db, MODELS[protocol], tools=[add], max_retries=0)
    result = await agent.run("Add.", session="s")
    assert (result.status, result.error.cause, result.usage.input) == ("failed", cause, 7)
    assert logged(db, "tool.started") == []


@pytest.mark.parametrize(
    ("stop", "finish"), [("stop_sequence", "stop"), ("model_context_window_exceeded", "length")]
)
async def test_claudes_other_stops_end_an_answer(db, serve, stop, finish):
    await agent_for(serve([Reply("Hello", finish=stop)]), db, HAIKU).run("Hi", session="s")
    assert logged(db, "model.responded")[0].finish == finish


async def test_a_prompt_that_gemini_blocks_is_filtered(db, serve):
    blocked = Raw([sse({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})])
    result = await agent_for(serve([blocked]), db, FLASH_3).run("Hi")
    assert result.error.cause == "content_filter" and "PROHIBITED_CONTENT" in result.error.message


NO_QUOTA = {"code": "insufficient_quota", "message": "You exceeded your current quota."}
BARE = json.dumps({"error": {"code": 503, "message": "The model is overloaded."}}, indent=1)


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        (GPT, sse({"type": "error", **NO_QUOTA}), "billing"),
        (GPT, sse({"type": "error", "error": NO_QUOTA}), "billing"),
        (GPT, sse({"type": "response.failed", "response": {"error": NO_QUOTA}}), "billing"),
        (FLASH_3, sse({"candidates": []}) + BARE.encode(), "overloaded"),
    ],
)
async def test_an_error_can_follow_a_200(db, serve, model, data, cause):
    result = await agent_for(serve([Raw([data])]), db, model, max_retries=0).run("Hi")
    assert result.error.cause == cause


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.25s"}


@pytest.mark.parametrize(
    ("model", "refusal"),
    [
        (HAIKU, error(429, "Slow down", **{"retry-after-ms": "250"})),
        (GPT, error(429, "Slow down", **{"retry-after": "0.25"})),
        (FLASH_3, Error(429, {"error": {"message": "Slow down", "details": [RETRY_INFO]}})),
    ],
)
async def test_a_retry_waits_as_long_as_the_provider_asks(db, serve, model, refusal):
    await agent_for(serve([refusal, "Hello."]), db, model).run("Hi", session="s")
    assert [attempt.delay for attempt in logged(db, "attempt.started")] == [0.25]


@each_protocol
async def test_a_reply_with_only_reasoning_is_tried_again_and_at_last_fails(db, serve, model):
    server = serve(lambda body: Reply(reasoning="I should call fetch"))
    result = await agent_for(server, db, model, max_retries=1).run("Hi", session="s")
    assert (result.status, result.error.cause, actions(db)) == ("failed", "no_answer", ["retry"])
    assert "no text and no tool call" in result.error.message


@each_protocol
async def test_deliberate_silence_is_an_answer(db, serve, model):
    result = await agent_for(serve(["NO_REPLY"]), db, model).run("Hi", session="s")
    assert (result.status, actions(db)) == ("completed", [])


@each_protocol
async def test_signed_thinking_survives_a_compaction_and_a_fork(db, serve, model):
    def script(body):
        is_summary = "Summarise the transcript" in json.dumps(body)
        return Reply("So far." if is_summary else "Noted. " * 40, reasoning="Hm.", signed=True)

    server = serve(script)
    async with agent_for(server, db, model) as agent:
        for number in range(4):
            await agent.run(f"Note {number}.", session="s")
        await agent.compact("s")
        with turnlog.open(db) as log:
            log.fork("s", name="t")
        for session in "st":
            assert (await agent.run("And?", session=session)).status == "completed"
    first, forked = (received.data for received in server.requests[-2:])
    assert first == forked and b"So far." in first and b"Note 0" not in first and b"sig-" in first
    with turnlog.open(db) as log:
        sent = [log.raw_request("s", call) for call in range(1, len(server.requests))]
    assert sent == [received.data for received in server.requests[:-1]]


@each_protocol
def test_the_command_writes_the_bytes_that_were_sent_and_never_loads_litellm(db, serve, model):
    server = serve(["Hello."])
    run = "run", "Grüß 😀", "--model", model, "--api-base", server.url, "--session", "s"
    traced = [sys.executable, "-X", "importtime", TURNLOG, *run, "--db", db]
    imports = subprocess.run(traced, check=True, capture_output=True, text=True).stderr.split()
    assert "aiohttp" in imports and "litellm" not in imports
    raw = subprocess.run([TURNLOG, "request", "s", "--raw", "--db", db], capture_output=True)
    assert (raw.stdout, raw.stderr) == (server.requests[0].data, b"")


async def test_the_body_is_unknown_through_litellm(db, serve):
    await agent_for(serve(["Hello."]), db, transport="litellm").run("Hi", session="s")
    assert "litellm" in refused("request", "s", "--raw", "--db", db)
