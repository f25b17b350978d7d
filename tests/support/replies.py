"""What a scripted provider can answer, and how each answer looks on the two wires."""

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


class OpenAIWire:
    def __init__(self, body, number):
        self.body, self.number, self.model = body, number, body["model"]
        self.ping = b": ping\n\n" + self.delta({})

    def chunk(self, **fields):
        head = {"id": f"chatcmpl-{self.number}", "object": "chat.completion.chunk", "created": 1}
        return sse({**head, "model": self.model, **fields})

    def delta(self, delta, finish=None):
        return self.chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def content(self, reply, usage):
        yield self.delta({"role": "assistant", "content": ""})
        for piece in pieces(reply.reasoning):
            yield self.delta({"reasoning_content": piece})
        if reply.signed:  # as a LiteLLM proxy sends it
            text = "".join(pieces(reply.reasoning))
            block = {"type": "thinking", "thinking": text, "signature": signature(self.model, text)}
            yield self.delta({"thinking_blocks": [block]})
        if reply.redacted:
            block = {"type": "redacted_thinking", "data": signature(self.model, None)}
            yield self.delta({"thinking_blocks": [block]})
        for piece in pieces(reply.text):
            yield self.delta({"content": piece})
        for index, call in enumerate(reply.calls):
            first = {
                "index": index,
                "id": f"call_{self.number}_{index}" if call.id is None else call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": ""},
            }
            yield self.delta({"tool_calls": [{**first, **call.extra}]})
            for piece in call.fragments:
                yield self.delta(
                    {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
                )

    def error(self, error):
        return sse({"error": error})

    def ending(self, reply, usage):
        yield self.delta({}, reply.finish or ("tool_calls" if reply.calls else "stop"))
        if usage and self.body.get("stream_options", {}).get("include_usage"):
            prompt = usage.input + usage.cache_read + usage.cache_write
            details = {"cached_tokens": usage.cache_read}
            if usage.cache_write:
                details["cache_write_tokens"] = usage.cache_write
            reported = {
                "prompt_tokens": prompt,
                "completion_tokens": usage.output,
                "total_tokens": prompt + usage.output,
                "prompt_tokens_details": details,
                "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            }
            yield self.chunk(choices=[], usage=reported)
        yield b"data: [DONE]\n\n"


class AnthropicWire:
    FINISHES = {
        "stop": "end_turn",
        "tool_calls": "tool_use",
        "length": "max_tokens",
        "content_filter": "refusal",
    }

    def __init__(self, body, number):
        self.number, self.model = number, body["model"]
        self.ping = self.event("ping")
        self.last_block = None

    def event(self, kind, **fields):
        return sse({"type": kind, **fields}, kind)

    def blocks(self, reply):
        if reply.reasoning or reply.signed:
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(reply.reasoning)]
            if reply.signed:
                signed = signature(self.model, "".join(pieces(reply.reasoning)))
                deltas.append({"type": "signature_delta", "signature": signed})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
        if reply.redacted:
            yield {"type": "redacted_thinking", "data": signature(self.model, None)}, []
        if reply.text:
            deltas = [{"type": "text_delta", "text": p} for p in pieces(reply.text)]
            yield {"type": "text", "text": ""}, deltas
        for index, call in enumerate(reply.calls):
            call_id = f"call_{self.number}_{index}" if call.id is None else call.id
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in call.fragments]
            yield {"type": "tool_use", "id": call_id, "name": call.name, "input": {}}, deltas

    def content(self, reply, usage):
        message = {"id": f"msg_{self.number}", "type": "message", "role": "assistant"}
        message |= {"model": self.model, "content": [], "stop_reason": None}
        if usage:
            message["usage"] = self.prompt_usage(usage) | {
                "output_tokens": 1,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": usage.cache_write - usage.cache_write_1h,
                    "ephemeral_1h_input_tokens": usage.cache_write_1h,
                },
            }
        yield self.event("message_start", message=message)
        for index, (block, deltas) in enumerate(self.blocks(reply)):
            if index:
                yield self.event("content_block_stop", index=index - 1)
            self.last_block = index
            yield self.event("content_block_start", index=index, content_block=block)
            for delta in deltas:
                yield self.event("content_block_delta", index=index, delta=delta)

    def prompt_usage(self, usage):
        return {
            "input_tokens": usage.input,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
        }

    def error(self, error):
        return self.event("error", error=error)

    def ending(self, reply, usage):
        if self.last_block is not None:
            yield self.event("content_block_stop", index=self.last_block)
        finish = reply.finish or ("tool_calls" if reply.calls else "stop")
        delta = {"stop_reason": self.FINISHES.get(finish, finish), "stop_sequence": None}
        # The real service repeats the prompt's counts here.
        reported = self.prompt_usage(usage) | {"output_tokens": usage.output} if usage else {}
        yield self.event("message_delta", delta=delta, usage=reported)
        yield self.event("message_stop")
