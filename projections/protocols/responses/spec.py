"""Where its requests go, and who writes and reads them."""

from turnlog.projections.protocols.protocol import Protocol
from turnlog.projections.protocols.responses import request
from turnlog.projections.protocols.responses.stream import ResponsesReader
from turnlog.projections.protocols.writing import bearer

PROTOCOL = Protocol(
    history="input",
    fields=request.fields,
    items=request.items,
    reader=ResponsesReader,
    path=lambda base, model: (
        base.removesuffix("/chat/completions").removesuffix("/responses") + "/responses"
    ),
    headers=bearer,
    takes=request.takes,
)
