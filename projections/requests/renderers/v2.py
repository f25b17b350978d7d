"""Renderer 2: the very body that the direct transport sends, or else the chat form."""

from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from turnlog.events import Message, ModelChoice, ModelRequested
from turnlog.projections.protocols import protocol_named
from turnlog.projections.protocols.chat.request import chat_message
from turnlog.projections.protocols.writing import Blobs, Prompt, Scene
from turnlog.projections.requests.renderers import v1
from turnlog.projections.requests.request import Request
from turnlog.projections.session import wording
from turnlog.projections.session.context import Context
from turnlog.projections.session.state import SessionState

_encode = msgspec.json.Encoder().encode


class _Body:
    """The body for one model. Each message is encoded and hashed once, as it comes."""

    def __init__(self, model: ModelChoice, *, marked: bool) -> None:
        assert model.protocol
        self.model = model
        self._protocol = protocol_named(model.protocol)
        self._marked = marked
        self._messages: list[Message] = []
        self._encoded: list[bytes] = []  # each with what joins it to the one before
        self._digests: list[bytes] = []  # each rolls on from the one before
        self._params: dict[str, Any] | None = None  # that the head was made with
        self._head = self._head_digest = b""
        self._places_marks = False

    def __len__(self) -> int:
        return len(self._messages)

    def prompt_changed(self, context: Context) -> None:
        self._params = None

    def messages_changed(self, first: int) -> None:
        del self._messages[first:], self._encoded[first:], self._digests[first:]

    def add(self, message: Message) -> None:
        self._messages.append(message)
        self._encoded.append(encoded := self._write(len(self._encoded)))
        link = sha256(self._digests[-1] if self._digests else b"")
        link.update(encoded)
        self._digests.append(link.digest())

    def is_for(self, params: dict[str, Any]) -> bool:
        # As JSON, in which 1 is not 1.0 and the order of keys counts.
        return self._params is not None and _encode(params) == _encode(self._params)

    def begin(self, prompt: Prompt) -> None:
        """Writes all that stands before the first message."""
        marked = self._marked and not any(n.startswith("cache_control") for n in prompt.params)
        self._places_marks = marked
        fields = self._protocol.fields(prompt._replace(marked=marked))
        leading = fields.pop(self._protocol.history, [])
        head = _encode(fields | {self._protocol.history: leading})[:-2]
        self._head, self._params = head + b"," * bool(leading), prompt.params
        self._head_digest = sha256(_encode((self.model.name, marked)) + self._head).digest()

    def digest(self) -> str:
        return sha256(self._head_digest + b"".join(self._digests[-1:])).hexdigest()

    def whole(self, blobs: Blobs | None) -> bytes:
        pieces = [self._head, *self._encoded, b"]}]}" if self._protocol.turns and self else b"]}"]
        marks = self._marks() if self._places_marks else ()
        holders = [at for at, m in enumerate(self._messages) if m.images] if blobs else ()
        for at in {*marks, *holders}:
            pieces[at + 1] = self._write(at, blobs, marked=at in marks)
        return b"".join(pieces)

    def _marks(self) -> list[int]:
        """The end of this request, to write to the cache, and of the last one, to read from it."""
        last, messages = len(self._messages) - 1, self._messages
        ends = [last, (self._reply_before(last + 1) or 0) - 1]
        return [at for at in ends if at >= 0 and messages[at].role != "assistant"]

    def _reply_before(self, at: int) -> int | None:
        while (at := at - 1) >= 0:
            if self._messages[at].role == "assistant":
                return at
        return None

    def _write(self, at: int, blobs: Blobs | None = None, *, marked: bool = False) -> bytes:
        message, turns = self._messages[at], self._protocol.turns
        reply = self._reply_before(at) if message.role == "tool" else None
        scene = Scene(None if reply is None else self._messages[reply], blobs, marked)
        items = _encode(self._protocol.items(message, scene))[1:-1]
        joint = b"," if at else b""
        if turns and not (at and turns[self._messages[at - 1].role][0] == turns[message.role][0]):
            joint = (b"]}," if at else b"") + turns[message.role][1]
        return joint + items


def request(state: SessionState, requested: ModelRequested, blobs: Blobs | None = None) -> Request:
    """The chat form. It has no place for the images of a result, so here they show as a user's."""
    shown = v1.request(state, requested, blobs)
    entries = state.context.entries if state.context.images and not requested.span else []
    for at, entry in enumerate(entries, len(shown.messages) - len(entries)):
        if entry.message.role == "tool" and entry.message.images:
            content = chat_message(replace(entry.message, role="user"), blobs)["content"]
            result = chat_message(entry.message) | {"content": content}
            shown.messages[at] = msgspec.Raw(_encode(result))
    return shown


def digest(
    state: SessionState, model: str, params: dict[str, Any], span: tuple[int, int] | None = None
) -> str:
    """Determines the body: an image is known by its own digest, and the marks by the messages."""
    if not state.run.model.protocol:
        return v1.digest(state, model, params, span)
    return _body(state, params, span).digest()


def body(state: SessionState, requested: ModelRequested, blobs: Blobs | None) -> bytes | None:
    if not state.run.model.protocol:
        return None
    return _body(state, requested.params, requested.span).whole(blobs)


def _body(state: SessionState, params: dict[str, Any], span: tuple[int, int] | None) -> _Body:
    model, context = state.run.model, state.context
    if span is not None:  # nothing would read it from the cache
        made = _Body(model, marked=False)
        made.add(Message("user", v1.summary_prompt(state, span)))
        made.begin(Prompt(model, wording.SUMMARY_INSTRUCTIONS, (), params))
        return made
    kept = context.rendered.get(_Body)
    if not (isinstance(kept, _Body) and (kept.model is model or kept.model == model)):
        kept = context.rendered[_Body] = _Body(model, marked="cache_marks" in model.traits)
    for entry in context.entries[len(kept) :]:
        kept.add(entry.message)
    if not kept.is_for(params):
        kept.begin(Prompt(model, context.system, [*context.tools.values()], params))
    return kept
