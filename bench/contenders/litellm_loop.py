"""A bare loop on litellm that stores nothing. It runs on the litellm that turnlog uses."""

import json
from contextlib import asynccontextmanager

import litellm

from script import TOOL, lookup


async def read_reply(stream, on_text):
    text, calls = [], {}
    async for chunk in stream:
        for choice in chunk.choices:
            if piece := choice.delta.content:
                text.append(piece)
                on_text(piece)
            for part in choice.delta.tool_calls or ():
                function = {"name": part.function.name, "arguments": ""}
                opened = {"id": part.id, "type": "function", "function": function}
                call = calls.setdefault(part.index, opened)
                call["function"]["arguments"] += part.function.arguments
    return "".join(text), list(calls.values())


@asynccontextmanager
async def runner(job):
    async def run(prompt, session, on_text):
        messages = [{"role": "user", "content": prompt}]
        while True:
            stream = await litellm.acompletion(
                "openai/bench",
                messages,
                api_base=job.api_base,
                tools=[{"type": "function", "function": TOOL}],
                stream=True,
                stream_options={"include_usage": True},
                max_retries=0,
            )
            text, calls = await read_reply(stream, on_text)
            if not calls:
                return text
            messages.append({"role": "assistant", "content": text, "tool_calls": calls})
            for call in calls:
                result = lookup(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    yield run
    await litellm.close_litellm_async_clients()
