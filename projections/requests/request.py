"""A request, as it is handed to a transport."""

from typing import Any

import msgspec

from turnlog.events import Wire


class Body(msgspec.Struct, frozen=True):
    """The bytes that the direct transport sends."""

    model: str
    protocol: Wire
    data: bytes
    follows_result: bool = False  # its last message is a tool's result


class Request(msgspec.Struct, frozen=True):
    """In OpenAI's chat form. Messages and tools stay encoded, since each is encoded only once."""

    model: str  # litellm's name
    messages: list[msgspec.Raw]
    tools: msgspec.Raw | None  # a JSON array, never an empty one
    params: dict[str, Any]

    def as_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "messages": [msgspec.json.decode(message) for message in self.messages],
            "tools": msgspec.json.decode(self.tools) if self.tools is not None else [],
            **self.params,
        }
