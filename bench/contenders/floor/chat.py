import msgspec

from script import TOOL, lookup

PATH, HISTORY, EVENT_END = "/chat/completions", "messages", b"\n\n"
OPTIONS = {"model": "bench", "stream": True, "stream_options": {"include_usage": True}}
OPTIONS["tools"] = [{"type": "function", "function": TOOL}]


class Function(msgspec.Struct):
    name: str = ""
    arguments: str = ""


class Call(msgspec.Struct):
    index: int
    function: Function
    id: str = ""
    type: str = "function"


class Delta(msgspec.Struct):
    content: str | None = None
    tool_calls: tuple[Call, ...] = ()


class Choice(msgspec.Struct):
    delta: Delta


class Chunk(msgspec.Struct):
    choices: list[Choice]


decode = msgspec.json.Decoder(Chunk).decode


def question(prompt):
    return {"role": "user", "content": prompt}


class Reply:
    def __init__(self, on_text):
        self.on_text, self.text, self.calls = on_text, [], {}

    def read(self, events):
        for event in events:
            data = event.removeprefix(b"data: ")
            if data == b"[DONE]":
                continue
            for choice in decode(data).choices:
                if piece := choice.delta.content:
                    self.text.append(piece)
                    self.on_text(piece)
                for part in choice.delta.tool_calls:
                    if (call := self.calls.setdefault(part.index, part)) is not part:
                        call.function.arguments += part.function.arguments

    def with_results(self):
        calls = list(self.calls.values())
        yield {"role": "assistant", "content": "".join(self.text), "tool_calls": calls}
        for call in calls:
            result = lookup(**msgspec.json.decode(call.function.arguments))
            yield {"role": "tool", "tool_call_id": call.id, "content": result}
