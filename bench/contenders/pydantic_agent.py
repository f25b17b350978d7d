# /// script
# dependencies = ["pydantic-ai-slim[openai]>=2.82,<2.83"]
# ///
"""Pydantic AI on chat completions. It stores nothing."""

from contextlib import asynccontextmanager

from pydantic_ai import (
    Agent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    UsageLimits,
)
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from script import lookup


@asynccontextmanager
async def runner(job):
    async def run(prompt, session, on_text):
        async def on_events(context, events):
            async for event in events:
                match event:
                    case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                        on_text(text)
                    case PartStartEvent(part=TextPart(content=text)):
                        on_text(text)

        limits = UsageLimits(request_limit=job.max_turns)
        result = await agent.run(prompt, event_stream_handler=on_events, usage_limits=limits)
        return result.output

    model = OpenAIChatModel("bench", provider=OpenAIProvider(base_url=job.api_base))
    async with Agent(model, tools=[lookup]) as agent:
        yield run
