from turnlog import Agent, tool


@tool(idempotent=True)
def order_status(order_id: str) -> str:
    """Look up an order."""
    return "shipped"


agent = Agent("anthropic/claude-sonnet-4-5", db="runs.db", tools=[order_status])
result = agent.run_sync("Where is order 7?", session="ticket-42")
print(result.status, result.text, result.usage.cost)
