"""The lines of turnlog's own JSONL export. Each has a `type`; those not named here are events."""

from typing import Annotated

import msgspec
from msgspec import Raw, Struct

from turnlog.events import codec

FORMAT = 1
Whole = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class Opening(Struct, tag="turnlog"):
    format: int


class SessionLine(Struct, tag="session"):
    """The session's own events follow it. A parent comes before its forks."""

    session: str
    head: Whole
    forked_from: str | None
    forked_at: Whole


class EventLine(Struct):
    type: str
    session: str
    seq: Whole
    time: Whole
    run: str | None
    state: str
    data: Raw
    salt: str
    digest: str
    chain: str


class DeltaLine(Struct, tag="model.delta"):
    session: str
    seq: Whole
    ms: Whole  # since the last event that is not a delta
    data: Raw


class BlobLine(Struct, tag="blob"):
    key: str
    data: bytes  # in base64


class Closing(Struct, tag="end"):
    sessions: int


def pack(event_type: str, stored: str) -> Raw:
    """An event's data as an object, or as a string if only that brings back its exact bytes."""
    data = stored.encode()
    try:
        exact = codec.encode(codec.decode(event_type, data)) == data
    except ValueError:
        exact = False
    return Raw(data if exact else msgspec.json.encode(stored))


def unpack(event_type: str, data: Raw) -> str:
    """The stored text, however the JSON has been spaced or escaped since."""
    packed = bytes(data)
    if packed.startswith(b'"'):
        return msgspec.json.decode(packed, type=str)
    return codec.encode(codec.decode(event_type, packed)).decode()
