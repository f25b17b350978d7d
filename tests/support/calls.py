"""Makes one call through a transport, and checks the seam's rules on the way."""

import json

import msgspec

from turnlog.core.models.transport import Endpoint
from turnlog.events import ModelFailed, ModelResponded
from turnlog.projections.requests.request import Request

HELLO = [{"role": "user", "content": "hello"}]
ADD = {
    "type": "function",
    "function": {
        "name": "add",
        "description": "Adds.",
        "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}},
    },
}


def request_of(model, messages=HELLO, tools=None, **params):
    encoded = [msgspec.Raw(json.dumps(message).encode()) for message in messages]
    return Request(model, encoded, tools and msgspec.Raw(json.dumps(tools).encode()), params)


async def call(transport, request, endpoint):
    """Returns all pieces, and the ending."""
    endpoint = endpoint if isinstance(endpoint, Endpoint) else Endpoint(endpoint)
    *batches, ending = [item async for item in transport.stream(request, endpoint)]
    assert all(isinstance(batch, list) and batch for batch in batches)
    assert isinstance(ending, ModelResponded | ModelFailed)
    msgspec.json.encode([batches, ending])  # the log must be able to hold them
    return [piece for batch in batches for piece in batch], ending
