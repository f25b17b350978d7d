import msgspec

from script import TOOL, lookup

PATH, HISTORY, EVENT_END = "/messages", "messages", b"\n\n"
OPTIONS = {"model": "bench", "stream": True, "max_tokens": 1000}
OPTIONS["tools"] = [{"name": TOOL["name"], "input_schema": TOOL["parameters"]}]


class Delta(msgspec.Struct):
    text: str = ""
    partial_json: str = ""


class Event(msgspec.Struct):
    delta: Delta | None = None
    content_block: dict | None = None


decode = msgspec.json.Decoder(Event).decode


def question(prompt):
    return {"role": "user", "content": prompt}


class Reply:
    def __init__(self, on_text):
        self.on_text, self.text, self.calls = on_text, [], []

    def read(self, events):
        for lines in events:
            event = decode(lines.partition(b"data: ")[2])
            if delta := event.delta:
                if delta.text:
                    self.text.append(delta.text)
                    self.on_text(delta.text)
                elif delta.partial_json:
                    self.calls[-1]["input"] += delta.partial_json
            elif event.content_block and event.content_block["type"] == "tool_use":
                self.calls.append(event.content_block | {"input": ""})

    def with_results(self):
        calls = [call | {"input": msgspec.json.decode(call["input"])} for call in self.calls]
        text = {"type": "text", "text": "".join(self.text)}
        results = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": lookup(**call["input"])}
            for call in calls
        ]
        yield {"role": "assistant", "content": [text, *calls]}
        yield {"role": "user", "content": results}
