from functools import cache

import msgspec

from script import words
from wires import fragments, frame

HEAD = {"id": "chatcmpl-bench", "object": "chat.completion.chunk", "created": 1, "model": "bench"}


def event(**fields: object) -> bytes:
    return frame(b"data: %b\n\n" % msgspec.json.encode(HEAD | fields))


def chunk(delta: dict, finish_reason: str | None = None) -> bytes:
    return event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])


@cache
def text(count: int) -> list[bytes]:
    first, *rest = words(count)
    return [chunk({"role": "assistant", "content": first}), *(chunk({"content": w}) for w in rest)]


def deltas(count: int, key: str | None) -> list[bytes]:
    if not key:
        return text(count)
    calls = [{"index": 0, "function": {"arguments": piece}} for piece in fragments(key)]
    calls[0] |= {"id": f"call_{key}", "type": "function"}
    calls[0]["function"]["name"] = "lookup"
    return text(count) + [chunk({"tool_calls": [call]}) for call in calls]


def ending(count: int, key: str | None) -> bytes:
    usage = {"prompt_tokens": 100, "completion_tokens": count, "total_tokens": 100 + count}
    finish = chunk({}, "tool_calls" if key else "stop")
    return finish + event(choices=[], usage=usage) + frame(b"data: [DONE]\n\n")
