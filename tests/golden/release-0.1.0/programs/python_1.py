import asyncio

from turnlog import Agent, tool


@tool(idempotent=True)
def order_status(order_id: str) -> str:
    """Look up an order."""
    return "shipped"


async def main() -> None:
    async with Agent("anthropic/claude-sonnet-4-5", db="runs.db", tools=[order_status]) as agent:
        result = await agent.run("Where is order 7?", session="ticket-42", on_partial_reply=print)
        result.raise_for_status()
        print(result.text, result.usage.cost)


asyncio.run(main())
