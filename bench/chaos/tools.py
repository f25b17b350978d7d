"""The servers' tools. Each effect is a line in the ledger, which no kill can take back."""

import asyncio
import os
import time

from turnlog import Agent, ToolContext, tool

RESULT = "All went well. " * 30


def _effect(name: str, order: str, context: ToolContext) -> None:
    with open("ledger", "a") as ledger:
        ledger.write(f"{name} {order} {context.session} {context.call_id}\n")


@tool(idempotent=True)
async def look(order: str, context: ToolContext) -> str:
    _effect("look", order, context)
    context.progress("looking")
    await asyncio.sleep(0.2)
    return RESULT


@tool
def pay(order: str, context: ToolContext) -> str:
    _effect("pay", order, context)
    time.sleep(0.2)
    return RESULT


@tool(approval=True)
async def refund(order: str, context: ToolContext) -> str:
    _effect("refund", order, context)
    await asyncio.sleep(0.1)
    return RESULT


_helper = Agent(
    "openai/chaos",
    db=os.environ["TURNLOG_DB"],
    api_base=os.environ["CHAOS_PROVIDER"],
    tools=[pay],
    max_retries=10,
    retry_delay=0.01,
)


async def _ask_helper(order: str, needs: str, context: ToolContext) -> str:
    errand = f"<{order.removeprefix('did:').rstrip('.')}sub {needs}>"
    result = await _helper.run(errand, session=f"sub-{context.call_id}")
    return f"The helper's run {result.status}."


@tool
async def delegate(order: str, context: ToolContext) -> str:
    return await _ask_helper(order, "pay", context)


@tool(idempotent=True)
async def consult(order: str, context: ToolContext) -> str:
    return await _ask_helper(order, "chat", context)
