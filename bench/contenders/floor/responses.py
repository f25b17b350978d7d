import msgspec

from script import TOOL, lookup

PATH, HISTORY, EVENT_END = "/responses", "input", b"\n\n"
OPTIONS = {"model": "bench", "stream": True, "store": False}
OPTIONS["tools"] = [{"type": "function", **TOOL}]


class Event(msgspec.Struct):
    type: str
    delta: str = ""
    item: dict | None = None


decode = msgspec.json.Decoder(Event).decode


def question(prompt):
    return {"role": "user", "content": prompt}


class Reply:
    def __init__(self, on_text):
        self.on_text, self.text, self.calls, self.items = on_text, [], [], []

    def read(self, events):
        for lines in events:
            event = decode(lines.partition(b"data: ")[2])
            if event.type == "response.output_text.delta":
                self.text.append(event.delta)
                self.on_text(event.delta)
            elif event.type == "response.output_item.done":
                self.items.append(event.item)
                if event.item["type"] == "function_call":
                    self.calls.append(event.item)

    def with_results(self):
        yield from self.items
        for call in self.calls:
            result = lookup(**msgspec.json.decode(call["arguments"]))
            yield {"type": "function_call_output", "call_id": call["call_id"], "output": result}
