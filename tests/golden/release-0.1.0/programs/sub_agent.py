"""An agent as another's tool. Its run is logged with the call that started it as its parent.

python examples/sub_agent.py MODEL [API_BASE]
"""

import asyncio
import sys

from turnlog import Agent, ToolContext, tool


async def main(model: str, api_base: str | None = None) -> None:
    checker = Agent(model, api_base=api_base, system="Say briefly whether the claim is true.")

    @tool(idempotent=True)
    async def check_fact(claim: str, context: ToolContext) -> str:
        """Have a second agent check one claim, in a context of its own."""
        result = await checker.run(claim, session=f"check-{context.call_id}")
        result.raise_for_status()
        return result.text

    async with checker, Agent(model, api_base=api_base, tools=[check_fact]) as writer:
        result = await writer.run("Tell me a fact about SQLite, and have it checked first.")
    result.raise_for_status()
    print(result.text)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
