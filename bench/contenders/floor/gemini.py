import msgspec

from script import TOOL, lookup

PATH, HISTORY, EVENT_END = "/models/bench:streamGenerateContent?alt=sse", "contents", b"\r\n\r\n"
OPTIONS = {"tools": [{"functionDeclarations": [TOOL]}]}


class Part(msgspec.Struct, rename="camel"):
    text: str = ""
    function_call: dict | None = None


class Content(msgspec.Struct):
    parts: list[Part]


class Candidate(msgspec.Struct):
    content: Content


class Chunk(msgspec.Struct):
    candidates: list[Candidate]


decode = msgspec.json.Decoder(Chunk).decode


def question(prompt):
    return {"role": "user", "parts": [{"text": prompt}]}


class Reply:
    def __init__(self, on_text):
        self.on_text, self.text, self.calls = on_text, [], []

    def read(self, events):
        for event in events:
            for part in decode(event.removeprefix(b"data: ")).candidates[0].content.parts:
                if part.text:
                    self.text.append(part.text)
                    self.on_text(part.text)
                elif part.function_call:
                    self.calls.append(part.function_call)

    def with_results(self):
        calls = [{"functionCall": call} for call in self.calls]
        results = [
            {"id": call["id"], "name": call["name"], "response": {"output": lookup(**call["args"])}}
            for call in self.calls
        ]
        yield {"role": "model", "parts": [{"text": "".join(self.text)}, *calls]}
        yield {"role": "user", "parts": [{"functionResponse": result} for result in results]}
