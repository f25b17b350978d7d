"""Checks that a request carries the conversation so far, however a client spells its messages."""

import re

import msgspec

from script import Script, lookup, record_key

WORD = re.compile(rb"w\d{5}")


class Request(msgspec.Struct):
    messages: list[msgspec.Raw] = []
    contents: list[msgspec.Raw] = []  # Gemini's
    input: list[msgspec.Raw] = []  # of Responses, where a reply's text and call are two items
    tools: list[msgspec.Raw] = []


def problem_in(body: bytes, script: Script, session: int, turn: int) -> str | None:
    request = msgspec.json.decode(body, type=Request)
    messages = request.messages or request.contents or request.input
    if msgspec.json.decode(messages[0]).get("role") == "system":
        del messages[0]
    step = 3 if request.input else 2
    if len(messages) != 1 + step * turn or len(request.tools) != 1:
        return f"call {turn + 1} has {len(messages)} messages and {len(request.tools)} tools"
    if script.prompt(session).encode() not in bytes(messages[0]):
        return f"call {turn + 1} has a wrong message in place of the prompt"

    # The newest turn of each request and all of the last one, which keeps the server ahead.
    for past in range(0 if turn == script.turns else max(turn - 1, 0), turn):
        key = record_key(session, past)
        *items, result = map(bytes, messages[1 + step * past : 1 + step * (past + 1)])
        reply = b"".join(items)
        has_text = WORD.findall(reply) == script.remark.encode().split()
        has_call = b'"lookup"' in reply and b'"%b' % key.encode() in reply
        if not (has_text and has_call and lookup(key).encode() in result):
            return f"call {turn + 1} has a wrong message: {reply[:200]!r}, {result[:200]!r}"
    return None
