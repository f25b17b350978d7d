from turnlog import Agent
from turnlog.testing import Call, Fail, ScriptedModel


def order_status(order_id: str) -> str:
    return "shipped"


model = ScriptedModel([Call("order_status", {"order_id": "7"}), Fail("overloaded"), "It shipped."])
result = Agent(model, db="test.db", tools=[order_status], retry_delay=0).run_sync("Order 7?")
assert (result.text, result.attempts) == ("It shipped.", 2)
assert model.requests[-1]["messages"][-1]["content"] == "shipped"
