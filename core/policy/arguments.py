"""A tool call's arguments, parsed strictly: nothing is completed or guessed."""

from typing import Any

import msgspec

_decode = msgspec.json.Decoder(dict[str, Any]).decode


def parse_arguments(text: str) -> dict[str, Any]:
    """Raises ValueError unless the text is a whole JSON object."""
    try:
        return _decode(text)
    except RecursionError:
        raise ValueError("they are nested too deeply") from None
