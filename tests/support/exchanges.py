"""The real exchanges in ../shared/data/wire, and how a reply is read and written back."""

import gzip
import json

import msgspec
import pytest

from support.needs import ROOT, shared_file
from support.replies import Raw, sse
from turnlog.events import Message
from turnlog.projections.protocols import protocol_named
from turnlog.projections.protocols.sse import EventStream
from turnlog.projections.protocols.writing import Scene

FOLDER = "data/wire"
PREFIXES = {"anthropic": "anthropic/", "responses": "openai/responses/", "gemini": "gemini/"}
_PATHS = (ROOT.parent / "shared" / FOLDER).glob("*.json*")
_FILES = {path.name.partition(".")[0]: path for path in _PATHS}

needs_exchanges = pytest.mark.needs(FOLDER)


def each_exchange(prefix=""):
    names = sorted(name for name in _FILES if name.startswith(prefix))
    return pytest.mark.parametrize("name", names or ["absent"])


def exchange(name):
    path = shared_file(FOLDER) / _FILES[name].name
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        found = json.load(file)
    for turn in found["turns"]:
        turn["stream"] = _as_stream(turn["response"])
    return found | {"model": PREFIXES[found["protocol"]] + found["model"]}


def replies_of(found):
    return [Raw([turn["stream"]]) for turn in found["turns"]]


def _as_stream(response):
    """One exchange, with Claude, was not streamed."""
    if not response.startswith("{"):
        return response.encode()
    message = json.loads(response)
    events = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(message["content"]):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events.append({"type": "message_delta", "delta": delta, "usage": message["usage"]})
    return b"".join(sse(event, event["type"]) for event in [*events, {"type": "message_stop"}])


def assemble(protocol, chunks):
    reader = protocol_named(protocol).reader()
    stream = EventStream(reader, "host")
    for chunk in chunks:
        stream.feed(chunk)
    stream.close()
    return reader.take(last=True), reader.ending(follows_result=True)


def written_back(protocol, reply):
    said = reply.text, (), reply.calls, reply.reasoning, reply.thinking
    items = protocol_named(protocol).items(Message("assistant", *said, parts=reply.parts), Scene())
    return json.loads(msgspec.json.encode(items))


def without_nulls(value):
    """The SDKs, and so the recordings' `expected`, do not always keep a null that was sent."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def items_sent(protocol, body):
    """All that a request has from the model, in order."""
    if protocol == "responses":
        ours = "function_call_output", "user"
        return [i for i in body["input"] if i["type"] not in ours and i.get("role") not in ours]
    turns, key = ("contents", "parts") if protocol == "gemini" else ("messages", "content")
    return [item for turn in body[turns] if turn["role"] != "user" for item in turn[key]]
