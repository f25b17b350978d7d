"""What a scripted provider can answer."""

import hashlib
import json
import threading
from dataclasses import KW_ONLY, dataclass, field

COUNTED = "counted"


@dataclass
class Call:
    """Arguments are a dict, exact text, or a list of fragments. The default id is unique."""

    name: str
    arguments: dict | str | list[str] = field(default_factory=dict)
    id: str | None = None
    extra: dict = field(default_factory=dict)  # more fields for the call's first chunk

    @property
    def fragments(self):
        return pieces(
            json.dumps(self.arguments) if type(self.arguments) is dict else self.arguments
        )


@dataclass
class Usage:
    """Disjoint, as in the log. Each wire reports it in its own way."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0  # a part of output
    cache_write_1h: int = 0  # a part of cache_write


class Hold:
    """Keeps a stream open after its content, until released. Then the reply ends as scripted."""

    def __init__(self, keep_alive=False):
        self.keep_alive = keep_alive  # send pings and empty deltas meanwhile
        self.reached = threading.Event()
        self.released = threading.Event()

    def release(self):
        self.released.set()


@dataclass
class Reply:
    """A streamed answer. Text and reasoning are one piece, or a list of pieces."""

    text: str | list[str] = ""
    _: KW_ONLY
    reasoning: str | list[str] = ""
    calls: list[Call] = field(default_factory=list)
    signed: bool = False  # sign the reasoning, for the model that was asked
    redacted: bool = False  # add a redacted thinking block
    usage: Usage | str | None = COUNTED  # by default, four characters to a token
    finish: str | None = None  # by default, stop or tool_calls
    delay: float = 0  # seconds before each chunk
    hold: Hold | None = None
    cut: bool = False  # drop the connection after the content
    unfinished: bool = False  # end the body properly, but with no finish reason
    error: dict | None = None  # after the content, an event with this as its "error"


@dataclass
class Error:
    """An HTTP error. A dict is sent as JSON, and text as it is."""

    status: int
    body: dict | str = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Exactly these bytes with status 200, one write each. `Raw()` is an empty stream."""

    writes: list[bytes] = field(default_factory=list)
    content_type: str = "text/event-stream"
    delay: float = 0


@dataclass
class Hangup:
    """Drops the connection without any answer."""


def pieces(text):
    return [text] if isinstance(text, str) and text else list(text)


def signature(model, text):
    return "sig-" + hashlib.sha256(json.dumps([model, text]).encode()).hexdigest()[:32]


def sse(data, event=None):
    head = f"event: {event}\n" if event else ""
    return f"{head}data: {json.dumps(data)}\n\n".encode()
