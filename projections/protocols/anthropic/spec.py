"""Where its requests go, and who writes and reads them."""

from turnlog.projections.protocols.anthropic import request
from turnlog.projections.protocols.anthropic.stream import AnthropicReader
from turnlog.projections.protocols.protocol import Protocol

_USER = 0, b'{"role":"user","content":['

PROTOCOL = Protocol(
    history="messages",
    fields=request.fields,
    items=request.items,
    reader=AnthropicReader,
    path=lambda base, model: base.removesuffix("/v1/messages").removesuffix("/v1") + "/v1/messages",
    headers=lambda key: {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})},
    takes=request.takes,
    turns={"user": _USER, "tool": _USER, "assistant": (1, b'{"role":"assistant","content":[')},
)
