"""Other providers' wires through litellm, and what turnlog relies on in litellm itself."""

import pytest

from support.calls import ADD, HELLO, call, request_of
from support.server import Call, Error, Raw, Reply, ScriptedServer, Usage, signature, sse, until
from turnlog.core.models.catalog import describe
from turnlog.core.models.registry import make_transport
from turnlog.core.models.transport import Endpoint
from turnlog.events import Thinking, Tokens

CLAUDE = "claude-sonnet-4-5"
CACHED = {"type": "ephemeral"}
RESPONSE = {"id": "r", "created_at": 1, "model": "gpt-5-codex", "output": []}


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
async def ask(server):
    transport = make_transport("litellm")

    async def ask(reply, model=f"anthropic/{CLAUDE}", *arguments, **params):
        server.script = lambda body: reply
        request = request_of(model, *arguments, **params)
        return (await call(transport, request, Endpoint(server.url, "sk-a-test-key")))[1]

    yield ask
    await transport.close()


def after_call(made, **fields):
    function = {"name": made.name, "arguments": made.arguments}
    sent = {"id": made.id, "type": "function", "function": function, **(made.extra or {})}
    return [
        *HELLO,
        {"role": "assistant", "content": None, "tool_calls": [sent], **fields},
        {"role": "tool", "tool_call_id": made.id, "content": "1"},
    ]


async def test_signed_and_redacted_thinking_goes_back_intact(ask, server):
    reply = Reply(
        reasoning=["I ", "add"], signed=True, redacted=True, calls=[Call("add", {"a": 1})]
    )
    first = await ask(reply, f"anthropic/{CLAUDE}", HELLO, [ADD], reasoning_effort="low")
    signed, redacted = signature(CLAUDE, "I add"), signature(CLAUDE, None)
    assert first.thinking == (Thinking("I add", signed), Thinking(redacted=redacted))
    assert (first.reasoning, server.requests[0].path) == ("I add", "/v1/messages")

    blocks = [
        {"type": "thinking", "thinking": "I add", "signature": signed},
        {"type": "redacted_thinking", "data": redacted},
    ]
    history = after_call(first.calls[0], thinking_blocks=blocks, reasoning_content="I add")
    second = await ask("1", f"anthropic/{CLAUDE}", history, [ADD], reasoning_effort="low")
    assert (second.text, server.refused) == ("1", [])
    assert server.requests[1].messages[1]["content"][:2] == blocks
    assert server.requests[1].body["thinking"]["type"] == "enabled"


async def test_a_refused_signature_is_not_edited_out_and_sent_again(ask, server):
    foreign = {"type": "thinking", "thinking": "hm", "signature": signature("other", "hm")}
    history = [*HELLO, {"role": "assistant", "content": "a", "thinking_blocks": [foreign]}, *HELLO]
    ending = await ask("unused", f"anthropic/{CLAUDE}", history, reasoning_effort="low")
    assert (ending.cause, len(server.requests)) == ("bad_transcript", 1)


async def test_the_system_prompt_and_both_ends_are_marked_for_caching(ask, server):
    first = await ask(Call("add", {"a": 1}), f"anthropic/{CLAUDE}", HELLO, [ADD])
    history = [{"role": "system", "content": "Be brief."}, *after_call(first.calls[0])]
    await ask("1", f"anthropic/{CLAUDE}", history, [ADD])
    body = server.requests[1].body
    assert body["system"][-1]["cache_control"] == CACHED
    marks = [message["content"][-1].get("cache_control") for message in body["messages"]]
    assert marks == [CACHED, None, CACHED]


async def test_cache_reads_and_writes_are_counted_and_priced_once(ask):
    ending = await ask(Reply("a", reasoning="hm", usage=Usage(1200, 40, 500, 300, 0, 100)))
    assert ending.usage == Tokens(1200, 40, 500, 300, 0, 100)
    cost, _ = describe(f"anthropic/{CLAUDE}").price(ending.usage)
    assert cost == pytest.approx((1200 * 3 + 40 * 15 + 500 * 0.3 + 200 * 3.75 + 100 * 6) / 1e6)


@pytest.mark.parametrize(
    ("model", "effort"),
    [("openai/gpt-4o", "high"), ("anthropic/x", "high"), (f"anthropic/{CLAUDE}", "colossal")],
)
async def test_a_refused_reasoning_effort_is_named(ask, server, model, effort):
    ending = await ask("unused", model, reasoning_effort=effort)
    assert (ending.cause, server.requests) == ("thinking_unsupported", [])


@pytest.mark.parametrize("model", ["no-such-model", "no-such-provider/x"])
async def test_an_unknown_provider_is_named(ask, model):
    ending = await ask("unused", model)
    assert ending.cause == "model_not_found"
    assert model in ending.message


@pytest.mark.parametrize(
    "provider",
    [
        "azure",
        "azure_ai",
        "cerebras",
        "cometapi",
        "deepinfra",
        "deepseek",
        "edenai",
        "fireworks_ai",
        "groq",
        "litellm_proxy",
        "lm_studio",
        "mistral",
        "moonshot",
        "nvidia_nim",
        "openrouter",
        "sambanova",
        "together_ai",
        "vercel_ai_gateway",
        "xai",
        "zai",
    ],
)
async def test_each_route_takes_the_client_that_it_is_given(ask, server, provider):
    answer = await ask(Reply("a", usage=Usage(5, 1)), f"{provider}/x")
    assert answer.text == "a"
    if "stream_options" in server.requests[0].body:  # litellm leaves it out for some
        assert answer.usage == Tokens(5, 1)
    refusal = await ask(Error(529, {"error": {"message": "Busy"}}), f"{provider}/x")
    assert (refusal.status, len(server.requests)) == (529, 2)


async def test_geminis_thought_signature_goes_back_beside_a_plain_id(ask, server):
    part = {"functionCall": {"name": "add", "args": {"a": 1}}, "thoughtSignature": "c2ln"}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 2, "totalTokenCount": 11}
    reply = Raw([sse({"candidates": [candidate], "usageMetadata": usage})])
    first = await ask(reply, "gemini/gemini-2.5-pro", HELLO, [ADD])
    assert (first.finish, first.usage) == ("tool_calls", Tokens(9, 2))
    assert "c2ln" not in first.calls[0].id
    await ask(reply, "gemini/gemini-2.5-pro", after_call(first.calls[0]), [ADD])
    assert server.requests[1].body["contents"][1]["parts"][0]["thoughtSignature"] == "c2ln"


async def test_ollamas_lines_of_json_are_read(ask, server, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_BASE", server.url)  # litellm also asks it about the model
    lines = [
        b'{"model": "x", "message": {"role": "assistant", "content": "a"}, "done": false}\n',
        b'{"model": "x", "message": {"role": "assistant", "content": ""}, "done": true, '
        b'"done_reason": "stop", "prompt_eval_count": 9, "eval_count": 1}\n',
    ]
    whole = await ask(Raw(lines, "application/x-ndjson"), "ollama_chat/x")
    assert (whole.text, whole.usage) == ("a", Tokens(9, 1))
    cut = await ask(Raw(lines[:1], "application/x-ndjson"), "ollama_chat/x")
    assert cut.cause == "stream_cut"


async def test_openais_responses_route_is_read(ask, server):
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    where = {"item_id": "m", "output_index": 0, "content_index": 0}
    events = [
        sse({"type": "response.created", "response": RESPONSE}),
        sse({"type": "response.output_text.delta", "delta": "a", **where}),
        sse(
            {
                "type": "response.completed",
                "response": RESPONSE | {"status": "completed", "usage": usage},
            }
        ),
    ]
    whole = await ask(Raw(events), "openai/gpt-5-codex")
    assert (whole.text, whole.usage) == ("a", Tokens(9, 1))
    assert server.requests[0].path == "/v1/responses"
    assert (await ask(Raw(events[:2]), "openai/gpt-5-codex")).cause == "stream_cut"
    assert (await ask(Error(529, "Busy"), "openai/gpt-5-codex")).status == 529


def responses_stream(texts, **fields):
    where = {"item_id": "m", "output_index": 0, "content_index": 0}
    completed = RESPONSE | {"status": "completed", "max_output_tokens": 99, **fields}
    deltas = [{"type": "response.output_text.delta", "delta": text, **where} for text in texts]
    return Raw(list(map(sse, [*deltas, {"type": "response.completed", "response": completed}])))


def gemini_stream(texts, **fields):
    candidates = [{"content": {"role": "model", "parts": [{"text": text}]}} for text in texts]
    last = {"candidates": [candidates.pop() | {"finishReason": "STOP"}], **fields}
    return Raw([*(sse({"candidates": [each]}) for each in candidates), sse(last)])


def anthropic_thinking(usage):
    message = {"id": "m", "role": "assistant", "content": [], "usage": {"input_tokens": 9}}
    thought = {"type": "thinking_delta", "thinking": "Let me think about that."}
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_delta", "index": 0, "delta": thought},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
    ]
    return Raw([sse(event, event["type"]) for event in events])


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("azure/x", Reply(["again "] * 150, usage=None)),
        ("gemini/gemini-2.5-pro", gemini_stream(["again "] * 150)),
        ("openai/gpt-5-codex", responses_stream(["again "] * 150)),
    ],
)
async def test_a_repetitive_reply_without_usage_is_neither_refused_nor_counted(ask, model, reply):
    ending = await ask(reply, model)
    assert (ending.text, ending.usage, ending.raw_usage) == ("again " * 150, None, None)


@pytest.mark.parametrize(("details", "reasoning"), [(None, 0), ({"thinking_tokens": 30}, 30)])
async def test_reasoning_is_counted_only_by_the_provider(ask, details, reasoning):
    ending = await ask(anthropic_thinking({"output_tokens": 40, "output_tokens_details": details}))
    assert ending.usage == Tokens(9, 40, reasoning=reasoning)


async def test_a_count_may_be_split_between_reads(ask):
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}
    [data] = gemini_stream(["a"], usageMetadata=usage | {"totalTokenCount": 14}).writes
    one, two = data.index(b"ptToken"), data.index(b"tsToken")
    reply = Raw([data[:one], data[one:two], data[two:]], delay=0.01)
    assert (await ask(reply, "gemini/gemini-2.5-pro")).usage == Tokens(9, 5, reasoning=3)


async def test_the_users_own_litellm_callback_hears_of_a_call(ask):
    await ask(Reply("Loaded."))
    import litellm
    from litellm.integrations.custom_logger import CustomLogger

    heard = []

    class Listener(CustomLogger):
        async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
            heard.append(response_obj.choices[0].message.content)

    litellm.callbacks.append(listener := Listener())
    try:
        await ask(Reply("Hello."))
        await until(lambda: "Hello." in heard)
    finally:
        litellm.logging_callback_manager.remove_callback_from_all_lists(listener)
    assert heard.count("Hello.") == 1
