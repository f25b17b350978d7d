# /// script
# dependencies = ["pydantic-ai-slim[anthropic,google,openai]>=2.82,<2.83"]
# ///
"""Pydantic AI. It stores nothing."""

from contextlib import asynccontextmanager

from pydantic_ai import (
    Agent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    UsageLimits,
)

from script import lookup


def model_for(job):
    if job.protocol == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        provider = AnthropicProvider(base_url=job.api_base.removesuffix("/v1"))
        return AnthropicModel("bench", provider=provider)
    if job.protocol == "gemini":
        from google.genai import Client
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        options = {"base_url": job.api_base.removesuffix("/v1"), "api_version": "v1"}
        return GoogleModel("bench", provider=GoogleProvider(client=Client(http_options=options)))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if job.protocol == "chat" else OpenAIResponsesModel
    return kind("bench", provider=OpenAIProvider(base_url=job.api_base))


@asynccontextmanager
async def runner(job):
    async def run(prompt, session, on_text):
        async def on_events(context, events):
            async for event in events:
                match event:
                    case PartDeltaEvent(delta=TextPartDelta(content_delta=text)) if text:
                        on_text(text)
                    case PartStartEvent(part=TextPart(content=text)) if text:
                        on_text(text)

        limits = UsageLimits(request_limit=job.max_turns)
        result = await agent.run(prompt, event_stream_handler=on_events, usage_limits=limits)
        return result.output

    async with Agent(model_for(job), tools=[lookup]) as agent:
        yield run
