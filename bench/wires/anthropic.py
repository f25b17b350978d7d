from functools import cache

from script import words
from wires import fragments, named

USAGE = {"input_tokens": 100, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
MESSAGE = {"type": "message", "role": "assistant", "model": "bench", "content": []}


def block(index: int, start: dict, kind: str, field: str, pieces: list[str]) -> list[bytes]:
    first, *rest = (
        named("content_block_delta", index=index, delta={"type": kind, field: piece})
        for piece in pieces
    )
    events = [named("content_block_start", index=index, content_block=start) + first, *rest]
    events[-1] += named("content_block_stop", index=index)
    return events


@cache
def text(count: int) -> list[bytes]:
    return block(0, {"type": "text", "text": ""}, "text_delta", "text", words(count))


def deltas(count: int, key: str | None) -> list[bytes]:
    message = MESSAGE | {"id": f"msg_{key}", "usage": USAGE | {"output_tokens": 1}}
    events = text(count).copy()
    events[0] = named("message_start", message=message) + events[0]
    if key:
        start = {"type": "tool_use", "id": f"call_{key}", "name": "lookup", "input": {}}
        events += block(1, start, "input_json_delta", "partial_json", fragments(key))
    return events


def ending(count: int, key: str | None) -> bytes:
    delta = {"stop_reason": "tool_use" if key else "end_turn", "stop_sequence": None}
    usage = USAGE | {"output_tokens": count}
    return named("message_delta", delta=delta, usage=usage) + named("message_stop")
