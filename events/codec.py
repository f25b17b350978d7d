"""Events to and from the JSON that the log stores."""

from functools import cache

import msgspec

from turnlog.events.base import EVENT_TYPES, Event, Value
from turnlog.events.errors import InputError

_encode = msgspec.json.Encoder().encode


def encode(event: Event) -> bytes:
    """Raises UnicodeEncodeError on a lone surrogate: see `without_surrogates`."""
    return _encode(event)


def decode(event_type: str, data: bytes | str) -> Event:
    """Raises ValueError if the type is unknown or the data does not fit it."""
    return _decoder(event_type).decode(data)


@cache
def _decoder(event_type: str) -> msgspec.json.Decoder[Event]:
    if event_type not in EVENT_TYPES:
        raise ValueError(f"unknown event type {event_type!r}; a newer turnlog may have written it")
    return msgspec.json.Decoder(EVENT_TYPES[event_type])


def check(value: Value, what: str) -> None:
    """For a caller's values. Encoding takes any type, but then the event could never be read."""
    try:
        msgspec.convert(msgspec.to_builtins(value), type(value))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be logged: {error}") from None


def clean_text(text: str) -> str:
    """Joins surrogate pairs and replaces lone halves, which UTF-8 cannot hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def without_surrogates(event: Event) -> Event:
    import json  # reading a log does not need it

    return decode(
        event.type, clean_text(json.dumps(msgspec.to_builtins(event), ensure_ascii=False))
    )
