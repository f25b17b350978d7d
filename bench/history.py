"""Checks that a request carries the conversation so far, as the script had it."""

import msgspec

from script import Script, lookup, record_key


class Part(msgspec.Struct):
    text: str


class Function(msgspec.Struct):
    name: str
    arguments: str


class Call(msgspec.Struct):
    id: str
    function: Function


class Message(msgspec.Struct):
    role: str
    content: str | list[Part] | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None


class Request(msgspec.Struct):
    messages: list[msgspec.Raw]
    tools: list[msgspec.Raw] = []


def meaning(raw: msgspec.Raw) -> tuple:
    """A message without the spelling in which clients may differ."""
    message = msgspec.json.decode(raw, type=Message)
    content = message.content
    text = "".join(part.text for part in content) if isinstance(content, list) else content
    calls = [
        (call.id, call.function.name, msgspec.json.decode(call.function.arguments))
        for call in message.tool_calls or []
    ]
    return message.role, text, calls, message.tool_call_id


def problem_in(body: bytes, script: Script, session: int, turn: int) -> str | None:
    request = msgspec.json.decode(body, type=Request)
    messages = request.messages
    if meaning(messages[0])[0] == "system":
        del messages[0]
    if len(messages) != 1 + 2 * turn or len(request.tools) != 1:
        return f"call {turn + 1} has {len(messages)} messages and {len(request.tools)} tools"

    expected = {0: ("user", script.prompt(session), [], None)}
    # The newest turn of each request and all of the last one, which keeps the server ahead.
    for past in range(0 if turn == script.turns else max(turn - 1, 0), turn):
        key = record_key(session, past)
        call = f"call_{key}", "lookup", {"key": key}
        expected[1 + 2 * past] = "assistant", script.remark, [call], None
        expected[2 + 2 * past] = "tool", lookup(key), [], call[0]
    for index, message in expected.items():
        if meaning(messages[index]) != message:
            return f"call {turn + 1} has a wrong message: {bytes(messages[index])[:200]!r}"
    return None
