"""Other tests conclude much from `refused == []`, so the server must be able to refuse."""

import aiohttp
import pytest

from support.server import ScriptedServer

USER = {"role": "user", "content": "a"}
SAID = {"role": "assistant", "content": "b"}


def asks(call_id="c", arguments="{}"):
    made = {"id": call_id, "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [made]}


def result(call_id="c"):
    return {"role": "tool", "tool_call_id": call_id, "content": "r"}


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        ([USER, asks(), result(), USER], None),
        ([USER, asks()], "without `tool_result`"),
        ([USER, asks(), USER, result()], "without `tool_result`"),
        ([USER, result()], "unexpected"),
        ([USER, asks(), result(), result()], "unexpected"),
        ([USER, asks(), result(), asks(), result()], "unique"),
        ([USER, asks("a.b"), result("a.b")], "pattern"),
        ([USER, asks(arguments="[]"), result()], "dictionary"),
        ([USER, SAID | {"content": " "}, USER], "non-empty"),
        ([USER, USER], "alternate"),
        ([USER, SAID, SAID], "alternate"),
        ([SAID, USER], "first message"),
        ([USER | {"content": "a\0"}], "NUL"),
        ([USER, SAID | {"thinking_blocks": [{"thinking": "", "signature": "x"}]}], "signature"),
    ],
)
async def test_invalid_histories_are_refused(messages, problem):
    body = {"model": "x", "stream": True, "messages": messages}
    with ScriptedServer(["fine"]) as server:
        async with aiohttp.request("POST", f"{server.url}/chat/completions", json=body) as response:
            answer = await response.text()
    if problem is None:
        assert "fine" in answer and server.refused == []
    else:
        assert response.status == 400
        assert problem in server.refused[0]
