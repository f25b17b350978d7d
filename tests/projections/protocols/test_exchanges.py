"""Streams that the real services sent."""

import json
from random import Random

import msgspec
import pytest

from support.exchanges import (
    assemble,
    each_exchange,
    exchange,
    needs_exchanges,
    without_nulls,
    written_back,
)
from turnlog.events import ModelFailed
from turnlog.events.deltas import REASONING, TEXT

pytestmark = needs_exchanges
CUT_OFF = "max_tokens", "MAX_TOKENS", "max_output_tokens"


def arguments(call):
    try:
        return json.loads(call.arguments)
    except ValueError:
        return call.arguments


@each_exchange()
def test_a_reply_is_read_and_written_back_as_it_came(name):
    found = exchange(name)
    for turn in found["turns"]:
        expected = turn["expected"]
        pieces, reply = assemble(found["protocol"], [turn["stream"]])
        # Here a refusal is the answer, and a blank line parts texts that were not adjacent.
        text = expected["text"] or "I'm sorry, I can't assist with that." * ("refusal" in name)
        assert reply.text.replace("\n\n", "") == text.replace("\n\n", "")
        calls = [{"name": call.name, "arguments": arguments(call)} for call in reply.calls]
        assert calls == expected["calls"]
        whole = "tool_calls" if calls else "stop"
        assert reply.finish == ("length" if expected["stop"] in CUT_OFF else whole)
        assert msgspec.structs.asdict(reply.usage) == expected["usage"]
        assert without_nulls(written_back(found["protocol"], reply)) == without_nulls(
            expected["items"]
        )
        for part, said in (TEXT, reply.text), (REASONING, reply.reasoning):
            assert "".join(text for kind, text, _ in pieces if kind == part) == said


@each_exchange()
def test_the_bytes_may_be_split_anywhere(name):
    found, dice = exchange(name), Random(1)
    for turn in found["turns"]:
        data = turn["stream"]
        whole = assemble(found["protocol"], [data])
        assert assemble(found["protocol"], [data[n : n + 1] for n in range(len(data))]) == whole
        for cut in dice.sample(range(len(data)), 40):
            assert assemble(found["protocol"], [data[:cut], data[cut:]]) == whole


@each_exchange()
def test_a_stream_that_ends_early_is_a_failure_or_else_whole(name):
    found = exchange(name)
    for turn in found["turns"]:
        data, protocol = turn["stream"], found["protocol"]
        _, whole = assemble(protocol, [data])
        ends = [at + 1 for at, byte in enumerate(data) if byte == ord("\n")]
        endings = [assemble(protocol, [data[:end]])[1] for end in [0, *ends]]
        assert isinstance(endings[0], ModelFailed)
        for ending in endings:
            if isinstance(ending, ModelFailed):
                assert ending.cause in ("stream_cut", "no_answer")
            else:
                assert (ending.text, ending.calls) == (whole.text, whole.calls)


@pytest.mark.parametrize("name", ["anthropic-thinking-then-tool", "responses-flex-tier"])
def test_what_is_unknown_is_kept_and_is_no_error(name):
    found = exchange(name)
    data, protocol = found["turns"][0]["stream"], found["protocol"]
    first, rest = data.split(b"\n\n", 1)
    novelty = b'\n\nevent: weather\ndata: {"type": "weather", "sky": "clear"}\n\n'
    _, plain = assemble(protocol, [data])
    _, reply = assemble(protocol, [first, novelty, rest])
    assert {"type": "weather", "sky": "clear"} in reply.parts.other
    assert written_back(protocol, reply) == written_back(protocol, plain)
