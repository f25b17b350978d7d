"""The scripted model's replies as bytes for the wire: one HTTP chunk to each event."""

from functools import cache

import msgspec

from script import CALL_DELTAS, DELTA_SIZE, record_key, words

HEAD = {"id": "chatcmpl-bench", "object": "chat.completion.chunk", "created": 1, "model": "bench"}


def frame(data: bytes) -> bytes:
    event = b"data: %b\n\n" % data
    return b"%x\r\n%b\r\n" % (len(event), event)


def chunk(delta: dict, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return frame(msgspec.json.encode({**HEAD, "choices": [choice]}))


@cache
def text(count: int) -> list[bytes]:
    first, *rest = words(count)
    return [chunk({"role": "assistant", "content": first}), *(chunk({"content": w}) for w in rest)]


def tool_call(session: int, turn: int) -> list[bytes]:
    key = record_key(session, turn)
    arguments = f'{{"key":"{key}"}}'
    calls = [
        {"index": 0, "function": {"arguments": arguments[start : start + DELTA_SIZE]}}
        for start in range(0, CALL_DELTAS * DELTA_SIZE, DELTA_SIZE)
    ]
    calls[0] |= {"id": f"call_{key}", "type": "function"}
    calls[0]["function"]["name"] = "lookup"
    return [chunk({"tool_calls": [call]}) for call in calls]


@cache
def ending(finish_reason: str, deltas: int) -> bytes:
    usage = {"prompt_tokens": 100, "completion_tokens": deltas, "total_tokens": 100 + deltas}
    totals = msgspec.json.encode({**HEAD, "choices": [], "usage": usage})
    return chunk({}, finish_reason) + frame(totals) + frame(b"[DONE]")
