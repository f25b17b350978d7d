# /// script
# dependencies = ["openai-agents>=0.28,<0.29"]
# ///
"""OpenAI's Agents SDK, with a SQLiteSession for each conversation."""

import asyncio
from contextlib import asynccontextmanager, closing

import agents

from script import lookup


@asynccontextmanager
async def runner(job):
    from openai import AsyncOpenAI

    async def run(prompt, session, on_text):
        with closing(agents.SQLiteSession(session, job.db)) as stored:
            result = agents.Runner.run_streamed(
                agent, prompt, session=stored, max_turns=job.max_turns
            )
            async for event in result.stream_events():
                raw = event.type == "raw_response_event"
                if raw and event.data.type == "response.output_text.delta":
                    on_text(event.data.delta)
        return result.final_output

    agents.set_tracing_disabled(True)
    async with AsyncOpenAI(base_url=job.api_base) as client:
        is_chat = job.protocol == "chat"
        kind = agents.OpenAIChatCompletionsModel if is_chat else agents.OpenAIResponsesModel
        model = kind("bench", client)
        agent = agents.Agent("bench", model=model, tools=[agents.function_tool(lookup)])
        yield run


def read(db, session):
    return asyncio.run(agents.SQLiteSession(session, db).get_items())
