"""The scripted model's replies as bytes, in a module for each protocol.

Each has `deltas(count, key)`, which gives `count` words and then, if there is a key, a call with
it; and `ending(count, key)`. An event is one HTTP chunk, with the fields that the real service has.
"""

import msgspec

from script import CALL_DELTAS, DELTA_SIZE


def frame(event: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(event), event)


def named(kind: str, **fields: object) -> bytes:
    data = msgspec.json.encode({"type": kind, **fields})
    return frame(b"event: %b\ndata: %b\n\n" % (kind.encode(), data))


def fragments(key: str) -> list[str]:
    arguments = f'{{"key":"{key}"}}'
    starts = range(0, CALL_DELTAS * DELTA_SIZE, DELTA_SIZE)
    return [arguments[start : start + DELTA_SIZE] for start in starts]
