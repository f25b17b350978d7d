"""What a protocol consists of. Each folder's `spec.py` has one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from turnlog.events import Message
from turnlog.projections.protocols.reply import Reader
from turnlog.projections.protocols.writing import Json, Prompt, Scene


class Protocol(NamedTuple):
    history: str  # the field of the body that lists the messages
    fields: Callable[[Prompt], Json]  # the body, with only what `history` has before the messages
    items: Callable[[Message, Scene], list[Json]]  # one message
    reader: Callable[[], Reader]
    path: Callable[[str, str], str]  # from the API base's path and the model's name
    headers: Callable[[str | None], dict[str, str]]  # from the key
    takes: Callable[[str, Any], bool]  # whether a parameter means here what it means to litellm
    # By role, where items stand inside turns: neighbours share a turn if they share its number.
    turns: Mapping[str, tuple[int, bytes]] = {}
