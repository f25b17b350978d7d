"""Whatever a stream makes turnlog or litellm hold counts towards a limit."""

import gc
import json

import pytest

from support.calls import ADD, HELLO, call, request_of
from support.server import Call, Raw, Reply, ScriptedServer, Usage, sse, until
from turnlog.core.models.registry import make_transport
from turnlog.core.models.transport import Endpoint
from turnlog.events import Tokens
from turnlog.projections.protocols import reply as limits
from turnlog.projections.protocols import sse as event_stream

BOTH = pytest.mark.parametrize("transport", ["direct", "litellm"], indirect=True)
LITELLM = pytest.mark.parametrize("transport", ["litellm"], indirect=True)
MEGA = "x" * 1_000_000


@pytest.fixture
async def transport(request):
    transport = make_transport(request.param)
    await transport.prepare()
    yield transport
    await transport.close()


def chunk(delta, finish=None, **fields):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return sse({"id": "c", "object": "chat.completion.chunk", "choices": choices, **fields})


def thinking(**fields):
    return {"thinking_blocks": [{"type": "thinking", **fields}]}


def calling(index, id="c", name="add", **fields):
    function = {"name": name, "arguments": "{}"}
    return {"tool_calls": [{"index": index, "id": id, "function": function, **fields}]}


async def ask(transport, reply, model="openai/x"):
    with ScriptedServer([reply]) as server:
        return (await call(transport, request_of(model, HELLO, [ADD]), server.url))[1]


async def cause_of(transport, chunks, **last):
    """The stream would be a good reply, but for the chunks."""
    writes = [chunk({"content": "a"}), *chunks, chunk({}, "stop", **last), b"data: [DONE]\n\n"]
    return getattr(await ask(transport, Raw(writes)), "cause", "an answer")


@BOTH
@pytest.mark.parametrize(
    "delta",
    [
        lambda n: thinking(thinking=MEGA),
        lambda n: thinking(thinking=MEGA, signature="s"),
        lambda n: thinking(signature=MEGA),
        lambda n: thinking(data=MEGA),
        lambda n: calling(n, id=MEGA),
        lambda n: calling(n, name=MEGA),
        lambda n: calling(n, extra_content={"a": MEGA}),
        lambda n: calling(n, provider_specific_fields={"a": MEGA}),
    ],
    ids=["thinking", "signed", "signature", "redacted", "id", "name", "extra", "fields"],
)
async def test_all_characters_count(transport, delta):
    assert await cause_of(transport, [chunk(delta(n)) for n in range(17)]) == "limit"


@BOTH
async def test_usage_counts(transport):
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2, "note": MEGA * 17}
    assert await cause_of(transport, [], usage=usage) == "limit"


@BOTH
async def test_blocks_of_thinking_are_counted(transport):
    blocks = {"thinking_blocks": [{"type": "thinking", "signature": "s"}] * 10_001}
    assert await cause_of(transport, [chunk(blocks)]) == "limit"


@BOTH
async def test_pieces_of_thinking_are_counted(transport, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPLY_PIECES", 10)
    assert await cause_of(transport, [chunk(thinking(thinking="a"))] * 20) == "limit"


@BOTH
async def test_empty_chunks_are_counted(transport, monkeypatch):
    monkeypatch.setattr(event_stream, "MAX_STREAM_LINES", 100)
    assert await cause_of(transport, [chunk({})] * 100) == "limit"


@LITELLM
async def test_what_only_litellm_keeps_counts(transport, monkeypatch):
    from turnlog.core.models.litellm import tap

    monkeypatch.setattr(tap, "MAX_STREAM_BYTES", 3_000_000)
    delta = {"type": "citations_delta", "citation": {"cited_text": MEGA}}
    event = sse({"type": "content_block_delta", "index": 0, "delta": delta}, "content_block_delta")
    assert (await ask(transport, Raw([event] * 4), "anthropic/x")).cause == "limit"


@LITELLM
async def test_litellm_does_not_keep_every_chunk(transport):
    from litellm.types.utils import ModelResponseStream

    await ask(transport, Reply("This route leaves a callback behind."), "gemini/gemini-2.5-flash")

    def kept():
        gc.collect()
        return sum(type(each) is ModelResponseStream for each in gc.get_objects())

    before, counts = kept(), []
    with ScriptedServer([Reply(["a"] * 1000 + ["last"])]) as server:
        async for item in transport.stream(request_of("openai/x"), Endpoint(server.url)):
            if isinstance(item, list) and item[-1][1] == "last":
                counts.append(kept() - before)
    assert len(counts) == 1 and counts[0] < 200


@LITELLM
@pytest.mark.parametrize("model", ["openai/x", "anthropic/claude-sonnet-4-5"])
async def test_a_long_reply_keeps_its_content_and_usage(transport, model):
    arguments = json.dumps({"a": "b" * 100})
    calls = [Call("add", list(arguments)) for _ in range(3)]
    usage = Usage(9, 700, cache_read=5, cache_write=3)
    reply = Reply(["a"] * 200, reasoning=["b"] * 200, signed=True, calls=calls, usage=usage)
    ending = await ask(transport, reply, model)
    assert (ending.text, ending.thinking[0].text) == ("a" * 200, "b" * 200)
    assert [made.arguments for made in ending.calls] == [arguments] * 3
    assert ending.usage == Tokens(9, 700, 5, 3)


@LITELLM
async def test_a_programs_own_callback_gets_the_whole_reply_up_to_a_limit(transport, monkeypatch):
    import litellm

    from turnlog.core.models.litellm import chunks

    heard = []

    async def listen(details, response, start, end):
        heard.append(response.choices[0].message.content)

    for callbacks in ("success_callback", "_async_success_callback"):
        monkeypatch.setattr(litellm, callbacks, [])
    litellm.success_callback.append(listen)
    await ask(transport, Reply(["a"] * 100))
    await until(lambda: heard)
    assert heard == ["a" * 100]
    monkeypatch.setattr(chunks, "MAX_KEPT_CHUNKS", 50)
    assert (await ask(transport, Reply(["a"] * 100))).cause == "limit"
