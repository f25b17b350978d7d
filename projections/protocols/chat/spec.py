"""Where its requests go, and who writes and reads them."""

from turnlog.projections.protocols.chat import request
from turnlog.projections.protocols.chat.stream import ChatReader
from turnlog.projections.protocols.protocol import Protocol
from turnlog.projections.protocols.writing import bearer

PROTOCOL = Protocol(
    history="messages",
    fields=request.fields,
    items=request.items,
    reader=ChatReader,
    path=lambda base, model: base.removesuffix("/chat/completions") + "/chat/completions",
    headers=bearer,
    takes=lambda name, value: name in request.PARAMETERS,
)
