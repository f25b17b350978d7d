from functools import cache

import msgspec

from script import words
from wires import frame


def chunk(part: dict, count: int, **fields: str) -> bytes:
    candidate = {"content": {"parts": [part], "role": "model"}, "index": 0, **fields}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": count, "totalTokenCount": 100 + count}
    event = {"candidates": [candidate], "usageMetadata": usage}
    event |= {"modelVersion": "bench", "responseId": "bench"}
    return frame(b"data: %b\r\n\r\n" % msgspec.json.encode(event))


@cache
def text(count: int) -> list[bytes]:
    return [chunk({"text": word}, number) for number, word in enumerate(words(count), 1)]


def deltas(count: int, key: str | None) -> list[bytes]:
    call = {"functionCall": {"name": "lookup", "args": {"key": key}, "id": f"call_{key}"}}
    return [*text(count), chunk(call, count)] if key else text(count)


def ending(count: int, key: str | None) -> bytes:
    return chunk({"text": ""}, count, finishReason="STOP")
