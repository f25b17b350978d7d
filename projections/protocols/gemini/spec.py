"""Where its requests go, and who writes and reads them."""

from urllib.parse import quote

from turnlog.projections.protocols.gemini import request
from turnlog.projections.protocols.gemini.stream import GeminiReader
from turnlog.projections.protocols.protocol import Protocol
from turnlog.projections.protocols.writing import own_name

_USER = b'{"role":"user","parts":['

PROTOCOL = Protocol(
    history="contents",
    fields=request.fields,
    items=request.items,
    reader=GeminiReader,
    path=lambda base, model: (
        f"{base}/models/{quote(own_name(model), safe='')}:streamGenerateContent?alt=sse"
    ),
    headers=lambda key: {"x-goog-api-key": key} if key else {},
    takes=request.takes,
    turns={"user": (0, _USER), "tool": (1, _USER), "assistant": (2, b'{"role":"model","parts":[')},
)
