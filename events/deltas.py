"""Deltas in the compact form that streams, seals and the store share."""

import hashlib
from collections.abc import Sequence

import msgspec

from turnlog.events.model import ModelDelta

# A delta's part: the reply's text, its reasoning, or tool call number (part - FIRST_CALL).
TEXT, REASONING, FIRST_CALL = 0, 1, 2

# Plain tuples, since there are a hundred of these to every other event.
Piece = tuple[int, str, str | None]  # part, text, tool name
Delta = tuple[int, int, int, str, str | None]  # seq, ms since the last other event, then a Piece


def seal(deltas: Sequence[Delta]) -> str:
    return hashlib.sha256(msgspec.json.encode(deltas)).hexdigest() if deltas else ""


def piece_to_event(part: int, text: str, name: str | None) -> ModelDelta:
    if part >= FIRST_CALL:
        return ModelDelta("tool_call", text, part - FIRST_CALL, name)
    return ModelDelta("text" if part == TEXT else "reasoning", text, None, name)


def event_to_piece(event: ModelDelta) -> Piece:
    if event.kind == "tool_call":
        return FIRST_CALL + (event.index or 0), event.text, event.name
    return TEXT if event.kind == "text" else REASONING, event.text, event.name
