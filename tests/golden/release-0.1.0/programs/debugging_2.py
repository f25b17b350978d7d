from turnlog import Agent, tool
from turnlog.testing import Call, Recording, RequestChangedError, ScriptedModel


@tool
def order_status(order_id: str) -> str:
    """Look up an order."""
    return f"order {order_id} has shipped"


# Record once. A session of a real model serves as well.
model = ScriptedModel([Call("order_status", {"order_id": "7"}), "It has shipped."])
agent = Agent(model, db="recorded.db", tools=[order_status], system="Be brief.")
agent.run_sync("Where is order 7?", session="ticket-42")

recording = Recording("recorded.db", "ticket-42")
assert recording.check_sync(tools=[order_status], system="Be brief.") == 2  # requests
try:
    recording.check_sync(tools=[order_status], system="Be thorough.")
except RequestChangedError as changed:
    print(changed)
