"""The least that any runner must do: send the history, parse each chunk, call the tool."""

from contextlib import asynccontextmanager

import aiohttp
import msgspec

from script import TOOL_SCHEMA, lookup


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
OPTIONS = {"model": "bench", "stream": True, "stream_options": {"include_usage": True}}


async def read_reply(response, on_text):
    text, calls, rest = [], {}, b""
    async for received in response.content.iter_any():
        *events, rest = (rest + received).split(b"\n\n")
        for event in events:
            data = event.removeprefix(b"data: ")
            if data == b"[DONE]":
                continue
            for choice in decode(data).choices:
                if piece := choice.delta.content:
                    text.append(piece)
                    on_text(piece)
                for part in choice.delta.tool_calls:
                    if (call := calls.setdefault(part.index, part)) is not part:
                        call.function.arguments += part.function.arguments
    return "".join(text), list(calls.values())


@asynccontextmanager
async def runner(job):
    # asyncio allocates 256 KB for each read, which glibc maps and unmaps every time until the
    # process has freed a larger block. A floor must not pay for that: it doubles W6's CPU.
    bytes(2**20)
    url = f"{job.api_base}/chat/completions"

    async def run(prompt, session, on_text):
        messages = [{"role": "user", "content": prompt}]
        while True:
            body = msgspec.json.encode({**OPTIONS, "messages": messages, "tools": [TOOL_SCHEMA]})
            async with http.post(url, data=body, raise_for_status=True) as response:
                text, calls = await read_reply(response, on_text)
            if not calls:
                return text
            messages.append({"role": "assistant", "content": text, "tool_calls": calls})
            for call in calls:
                result = lookup(**msgspec.json.decode(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), headers={"Content-Type": "application/json"}
    ) as http:
        yield run
