"""What every transport does, on every wire that it speaks."""

import asyncio
import json
import socket
from contextlib import aclosing
from dataclasses import dataclass

import pytest

from support.calls import ADD, HELLO, call, request_of, sent_by
from support.server import Call, Error, Hangup, Hold, Raw, Reply, ScriptedServer, Usage, sse, until
from turnlog.core.models.registry import make_transport
from turnlog.core.models.transport import Endpoint
from turnlog.events import Tokens, ToolCall
from turnlog.events.deltas import FIRST_CALL, REASONING, TEXT
from turnlog.projections.protocols import reply as limits
from turnlog.projections.protocols import sse as event_stream

ROUTES = [
    *("direct openai/x", "litellm openai/x", "litellm hosted_vllm/x", "litellm anthropic/x"),
    *("direct anthropic/x", "direct openai/responses/x", "direct gemini/x"),
]
# Gemini's calls arrive whole, and it bills no writes to its cache.
streamed_calls = pytest.mark.parametrize("route", ROUTES[:-1], indirect=True)
chat_wire = pytest.mark.parametrize("route", ROUTES[:3], indirect=True)
KEY = "sk-secret-0123456789"


@dataclass
class Route:
    name: str
    transport: object
    model: str
    server: ScriptedServer

    async def ask(self, reply, messages=HELLO, tools=None, key=None, headers=None, **params):
        self.server.script.append(reply)
        endpoint = Endpoint(self.server.url, key, headers or {})
        return await call(
            self.transport, request_of(self.model, messages, tools, **params), endpoint
        )

    def open(self, reply):
        self.server.script.append(reply)
        return self.transport.stream(
            sent_by(self.transport, request_of(self.model)), Endpoint(self.server.url)
        )


@pytest.fixture(params=ROUTES)
async def route(request):
    name, model = request.param.split()
    transport = make_transport(name)
    await transport.prepare()
    with ScriptedServer() as server:
        yield Route(name, transport, model, server)
        await transport.close()
    assert server.refused == []


def chunk(delta=None, finish=None):
    choice = {"index": 0, "delta": delta or {}, "finish_reason": finish}
    return sse({"id": "c", "object": "chat.completion.chunk", "created": 1, "choices": [choice]})


DONE = b"data: [DONE]\n\n"


@streamed_calls
async def test_each_streamed_piece_is_one_piece(route):
    reply = Reply(
        ["a", " ", "b\0"], reasoning=["hm", "m"], calls=[Call("add", ['{"a"', ":1}"], "c1")]
    )
    pieces, ending = await route.ask(reply, tools=[ADD])
    assert pieces == [
        (REASONING, "hm", None),
        (REASONING, "m", None),
        (TEXT, "a", None),
        (TEXT, " ", None),
        (TEXT, "b\0", None),
        (FIRST_CALL, "", "add"),
        (FIRST_CALL, '{"a"', None),
        (FIRST_CALL, ":1}", None),
    ]
    assert (ending.text, ending.reasoning, ending.finish) == ("a b\0", "hmm", "tool_calls")
    assert ending.calls == (ToolCall("c1", "add", '{"a":1}'),)


@streamed_calls
async def test_parallel_calls_keep_their_order_and_text(route):
    calls = [Call("add", '{"a": 1}', "same"), Call("add", '{"a": ', "same")]
    _, ending = await route.ask(Reply(calls=calls, finish="length"), tools=[ADD])
    assert ending.calls == (ToolCall("same", "add", '{"a": 1}'), ToolCall("same", "add", '{"a": '))
    assert ending.finish == "length"


async def test_usage_is_split_into_disjoint_counts(route):
    _, ending = await route.ask(Reply("a", usage=Usage(1200, 40, 500, 300)))
    split = (1500, 40, 500) if "gemini" in route.model else (1200, 40, 500, 300)
    assert ending.usage == Tokens(*split)
    names = {"anthropic/x": "input_tokens", "openai/responses/x": "input_tokens"}
    names = {"gemini/x": "promptTokenCount", **names} if route.name == "direct" else {}
    is_disjoint = route.name == "direct" and route.model == "anthropic/x"
    assert ending.raw_usage[names.get(route.model, "prompt_tokens")] == (
        1200 if is_disjoint else 2000
    )


async def test_unreported_usage_is_unknown(route):
    _, ending = await route.ask(Reply("a", usage=None))
    assert (ending.text, ending.usage, ending.raw_usage) == ("a", None, None)


async def test_split_emoji_are_joined_and_lone_halves_replaced(route):
    pieces, ending = await route.ask(Reply(["a\ud83d", "\ude00", "\udc81", "b\ud83d"]))
    assert ending.text == "".join(text for _, text, _ in pieces) == "a😀\ufffdb\ufffd"


async def test_many_equal_pieces_are_no_fault(route):
    pieces, ending = await route.ask(Reply(["again "] * 150))
    assert (len(pieces), ending.finish) == (150, "stop")


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (Reply(["a", "b"], cut=True), "ab"),
        (Reply(["a", "b"], unfinished=True), "ab"),
        (Reply(calls=[Call("add", '{"a": 1}')], cut=True), '{"a": 1}'),
        (Reply(), ""),
        (Raw(), ""),
        (Raw([b": ping\n\n"]), ""),
        (Raw([DONE]), ""),
    ],
)
async def test_a_cut_or_empty_stream_is_a_failure(route, reply, text):
    pieces, ending = await route.ask(reply)
    assert ending.cause == "stream_cut"
    assert "".join(piece[1] for piece in pieces) == text
    assert len(route.server.requests) == 1


async def test_a_cut_stream_has_no_usage(route):
    _, ending = await route.ask(Reply("a", cut=True))
    assert ending.usage is None


async def test_running_out_of_tokens_before_any_content_is_a_response(route):
    _, ending = await route.ask(Reply(finish="length"))
    assert (ending.finish, ending.text) == ("length", "")


async def test_a_filtered_reply_fails_with_its_usage(route):
    _, ending = await route.ask(Reply("a", finish="content_filter", usage=Usage(7, 1)))
    assert (ending.cause, ending.usage) == ("content_filter", Tokens(7, 1))


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (429, {"type": "rate_limit_error", "message": "Slow down"}, "rate_limit"),
        (529, {"type": "overloaded_error", "message": "Overloaded"}, "overloaded"),
        (500, {"message": "Sorry"}, "overloaded"),
        (400, {"code": "context_length_exceeded", "message": "Nope"}, "overflow"),
    ],
)
async def test_an_error_keeps_its_true_status_and_is_not_retried(route, status, error, cause):
    _, ending = await route.ask(Error(status, {"error": error}, {"Retry-After": "3"}))
    assert (ending.cause, ending.status, ending.retry_after) == (cause, status, 3)
    assert error["message"] in ending.message
    assert len(route.server.requests) == 1


async def test_an_error_inside_the_stream_is_classified(route):
    error = {"type": "overloaded_error", "message": "Overloaded"}
    pieces, ending = await route.ask(Reply("a", error=error))
    assert (pieces, ending.cause, ending.status) == ([(TEXT, "a", None)], "overloaded", None)


async def test_the_servers_window_gives_an_overflow(route):
    route.server.window = 2000
    _, ending = await route.ask("unused", [{"role": "user", "content": "x" * 9000}], max_tokens=5)
    assert (ending.cause, ending.window) == ("overflow", 2000)


@pytest.mark.parametrize(
    "reply",
    [
        Raw([b"<html>\n<h1>Sign in</h1></html>"], "text/html"),
        Raw([b'{"choices": [{"message": {"content": "a"}}]}'], "application/json"),
    ],
)
async def test_a_document_in_place_of_a_stream_is_named(route, reply):
    pieces, ending = await route.ask(reply)
    assert (pieces, ending.cause) == ([], "bad_request")
    assert "did not answer with an event stream" in ending.message


async def test_an_error_document_with_status_200_is_classified(route):
    body = json.dumps({"error": {"code": "insufficient_quota", "message": "Pay"}}).encode()
    _, ending = await route.ask(Raw([body], "application/json"))
    assert ending.cause == "billing"


async def test_a_dropped_connection_is_not_retried(route):
    _, ending = await route.ask(Hangup())
    assert (ending.cause, len(route.server.requests)) == ("network", 1)


async def test_an_unreachable_host_is_named_without_credentials(route):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        _, ending = await call(route.transport, request_of(route.model), f"http://me:pw@{host}/v1")
    assert ending.cause == "network"
    assert ending.message == f"cannot reach {host}: Connection refused"


async def test_a_redirect_is_not_followed(route):
    with ScriptedServer(["moved"]) as other:
        moved = Error(307, "", {"Location": other.url + "/chat/completions"})
        _, ending = await route.ask(moved, key=KEY)
    assert (ending.status, other.requests) == (307, [])


async def test_keys_and_headers_are_sent_and_never_quoted(route):
    refusal = Error(401, {"error": {"message": f"Bad key {KEY} for team-of-secrets"}})
    _, ending = await route.ask(refusal, key=KEY, headers={"X-Team": "team-of-secrets"})
    [received] = route.server.requests
    assert (received.key, received.headers["x-team"]) == (KEY, "team-of-secrets")
    assert ending.cause == "auth"
    assert "Bad key [hidden] for [hidden]" in ending.message


async def test_a_key_that_no_header_can_hold_is_a_failure(route):
    _, ending = await route.ask("unused", key=f"{KEY}\nmore")
    assert (ending.cause, route.server.requests) == ("bad_request", [])
    assert KEY not in ending.message


async def test_without_a_key_none_is_sent(route, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    _, ending = await route.ask("a")
    assert ending.text == "a"
    assert route.server.requests[0].key in (None, "fake-api-key")  # hosted_vllm's placeholder


async def test_a_huge_error_is_bounded(route):
    _, ending = await route.ask(Error(502, "x" * 3_000_000))
    assert ending.status == 502
    assert len(ending.message) < 70_000


async def test_closing_closes_the_socket(route):
    async with aclosing(route.open(Reply("a", hold=Hold()))) as stream:
        assert await anext(stream) == [(TEXT, "a", None)]
        assert route.server.open_streams == 1
    await until(lambda: route.server.open_streams == 0)


async def test_cancelling_closes_the_socket_and_keep_alives_yield_nothing(route):
    hold = Hold(keep_alive=True)
    waiting = asyncio.ensure_future(anext(route.open(Reply(hold=hold))))
    await until(hold.reached.is_set)
    await asyncio.sleep(0.05)
    assert waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    await until(lambda: route.server.open_streams == 0)


async def test_closing_one_transport_leaves_another_streaming(route):
    hold = Hold()
    asking = asyncio.ensure_future(route.ask(Reply("a", hold=hold)))
    await until(hold.reached.is_set)
    other = Route(route.name, make_transport(route.name), route.model, route.server)
    assert (await other.ask("b"))[1].text == "b"
    await other.transport.close()
    hold.release()
    assert (await asking)[1].text == "a"
    assert (await route.ask("c"))[1].text == "c"


async def test_a_connection_is_reused(route):
    for _ in range(3):
        await route.ask("a")
    assert len({received.client_port for received in route.server.requests}) == 1


@pytest.mark.parametrize("delay", [0, 0.01])
async def test_a_connection_to_llama_cpp_is_not_reused(route, delay):
    route.server.headers["Server"] = "llama.cpp"
    for _ in range(3):
        assert (await route.ask(Reply("a", delay=delay)))[1].text == "a"
    assert len({received.client_port for received in route.server.requests}) == 3


async def test_a_reply_past_the_limit_is_stopped(route, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPLY_CHARACTERS", 10)
    pieces, ending = await route.ask(Reply(["four"] * 5, hold=Hold()))
    assert ending.cause == "limit" and len(pieces) <= 2


async def test_a_line_past_the_limit_is_stopped(route, monkeypatch):
    monkeypatch.setattr(event_stream, "MAX_LINE_BYTES", 1000)
    _, ending = await route.ask(Raw([b"data: " + b"x" * 2000]))
    assert ending.cause == "limit"


@pytest.mark.parametrize("route", ROUTES[:2], indirect=True)
async def test_the_server_receives_the_request_as_rendered(route):
    function = {"name": "add", "arguments": '{"a": 1}'}
    made = {"id": "c1", "type": "function", "function": function}
    messages = [
        {"role": "system", "content": "Be brief."},
        *HELLO,
        {"role": "assistant", "content": "On it", "reasoning_content": "hm", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "c1", "content": "1 😀"},
    ]
    params = {"temperature": 0.5, "max_tokens": 9, "top_k": 3, "reasoning_effort": "low"}
    await route.ask("a", messages, [ADD], extra_body={"cache_prompt": False}, **params)
    assert route.server.requests[0].body == {
        "model": "x",
        "messages": messages,
        "tools": [ADD],
        "stream": True,
        "stream_options": {"include_usage": True},
        "cache_prompt": False,
        **params,
    }


@chat_wire
async def test_bytes_may_split_anywhere_and_lines_end_in_crlf(route):
    text = chunk({"content": "é"}).replace(b"\\u00e9", "é".encode())
    data = (text + chunk(finish="stop") + DONE).replace(b"\n", b"\r\n")
    cut = data.index(b"\xa9")
    _, ending = await route.ask(Raw([data[:3], data[3:cut], data[cut:]], delay=0.005))
    assert ending.text == "é"


@chat_wire
@pytest.mark.parametrize(
    "rest",
    [
        [DONE],
        [chunk(finish="error"), DONE],
        [b'data: {"choices": [{"del\n\n', chunk(finish="stop"), DONE],
        [b"data: " + b"[" * 5000 + b"\n\n", chunk(finish="stop"), DONE],
    ],
)
async def test_a_damaged_stream_is_never_an_answer(route, rest):
    _, ending = await route.ask(Raw([chunk({"content": "a"}), *rest]))
    assert ending.cause == "stream_cut"


@chat_wire
async def test_an_unknown_finish_keeps_the_providers_word(route):
    _, ending = await route.ask(Reply("a", finish="eos"))
    assert ending.finish == "eos"


@chat_wire
async def test_calls_without_an_index_are_told_apart(route):
    def fragment(**fields):
        return chunk({"tool_calls": [{"type": "function", **fields}]})

    writes = [
        fragment(id="a", function={"name": "add", "arguments": "{"}),
        fragment(function={"arguments": "}"}),
        fragment(id="b", function={"name": "add", "arguments": "{}"}),
    ]
    _, ending = await route.ask(Raw([*writes, chunk(finish="stop"), DONE]), tools=[ADD])
    assert ending.calls == (ToolCall("a", "add", "{}"), ToolCall("b", "add", "{}"))
    assert ending.finish == "tool_calls"


@chat_wire
async def test_a_calls_signature_is_kept(route):
    extra = {"extra_content": {"google": {"thought_signature": "abc"}}}
    _, ending = await route.ask(Call("add", id="c1", extra=extra), tools=[ADD])
    assert ending.calls == (ToolCall("c1", "add", "{}", extra),)
