"""No stream, however wrong, makes a reader raise anything but a failure that can be classified."""

import json
from itertools import count

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.exchanges import assemble, written_back
from support.replies import Call, Reply, Usage, sse
from support.wires import AnthropicWire, GeminiWire, OpenAIWire, ResponsesWire
from turnlog.events import ModelResponded, codec
from turnlog.projections.protocols import reply as limits
from turnlog.projections.protocols import sse as event_stream
from turnlog.projections.protocols.reply import CallFailedError, StreamError

WIRES = {
    "chat": OpenAIWire,
    "anthropic": AnthropicWire,
    "responses": ResponsesWire,
    "gemini": GeminiWire,
}
each_protocol = pytest.mark.parametrize("protocol", WIRES)
ODD = [None, True, -1, 10**30, 0.5, "", "x", "\ud83d", [], [1], [9, 2], [{}], {}, {"type": []}]


def events_of(protocol):
    wire = WIRES[protocol]({"stream_options": {"include_usage": True}}, "m", 1)
    reply = Reply(["a", "b"], reasoning=["c", "d"], signed=True, calls=[Call("add", {"a": 1})])
    chunks = [*wire.content(reply, Usage(9, 2)), *wire.ending(reply, Usage(9, 2))]
    return [json.loads(c.partition(b"data: ")[2]) for c in chunks if b"[DONE]" not in c]


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def read_to_the_end(protocol, events):
    try:
        pieces, ending = assemble(protocol, map(sse, events))
    except (StreamError, CallFailedError):
        return None
    msgspec.json.encode(pieces)
    msgspec.json.decode(codec.encode(ending), type=type(ending))
    if isinstance(ending, ModelResponded) and all(c.arguments == '{"a": 1}' for c in ending.calls):
        written_back(protocol, ending)
    return ending


@each_protocol
def test_any_field_may_be_odd_or_missing(protocol):
    events = events_of(protocol)
    assert read_to_the_end(protocol, events).text == "ab"
    for holder, key in list(places(events)):
        sound = holder[key]
        for holder[key] in ODD:
            read_to_the_end(protocol, events)
        if isinstance(holder, dict):
            del holder[key]
            read_to_the_end(protocol, events)
        holder[key] = sound


@each_protocol
@settings(max_examples=200)
@given(data=st.data())
def test_events_may_come_in_any_order_and_twice(protocol, data):
    events = events_of(protocol)
    inserted = data.draw(st.lists(st.tuples(st.integers(0, len(events)), st.sampled_from(events))))
    for at, event in inserted:
        events.insert(at, event)
    ending = read_to_the_end(protocol, events)
    assert not isinstance(ending, ModelResponded) or ending.text or ending.calls


@each_protocol
@pytest.mark.parametrize("data", [b'{"a": ', b"[" * 5000, b"\xff\xfe", b"7"])
def test_an_unreadable_event_is_malformed(protocol, data):
    first, *rest = map(sse, events_of(protocol))
    with pytest.raises(StreamError):
        assemble(protocol, [first, b"data: %b\n\n" % data, *rest])


def endless(protocol, kind):
    wire = WIRES[protocol]({}, "m", 1)
    if kind == "pings":
        return (wire.ping for _ in count())
    if kind == "unknown events":
        delta = ({"choices": [{"delta": {"novel": n}}]} for n in count())
        return (sse({"type": "novel", **each}) for each in delta)
    if kind == "calls":
        return wire.content(Reply(calls=[Call("add")] * 5000), None)
    return wire.content(Reply(**{kind: ["word"] * 5000}), None)


@each_protocol
@pytest.mark.parametrize("kind", ["text", "reasoning", "calls", "unknown events", "pings"])
def test_a_stream_that_goes_on_and_on_meets_a_limit(protocol, kind, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPLY_PIECES", 4000)
    if kind == "pings":
        monkeypatch.setattr(event_stream, "MAX_STREAM_LINES", 4000)
    with pytest.raises(CallFailedError) as stopped:
        assemble(protocol, endless(protocol, kind))
    assert stopped.value.failure.cause == "limit"
