"""A user's code, as it was when `release-*/` was written. Add to it, and change nothing."""

import asyncio
import base64
import re
from dataclasses import dataclass

from support.server import Call, Reply
from turnlog import Agent, ToolContext, tool

MODEL = "openai/test-model"
CLAUDE = "anthropic/claude-sonnet-4-5"
KEY = "sk-golden-aaaaaaaa"
# A built-in tool runs only where it was asked for. Linux and macOS both have this folder under
# this very name, whereas /tmp is a link on macOS. Nothing writes to it, so tests can share it.
BASH_WORKSPACE = "/usr"
RECORDED_WORKSPACE = "/tmp/workspace"
PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
FILES = {
    "AGENTS.md": b"Prices are in cents.\n",
    "skills/pricing/SKILL.md": b"---\nname: pricing\ndescription: Change a price.\n---\nEdit it.\n",
    "src/prices.py": b"TEA = 250\nCAKE = 400\n",
    "logo.png": PICTURE,
}


@dataclass
class Verdict:
    late: bool


def fill(workspace):
    for name, content in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(content)


@tool(idempotent=True)
def order_status(order: int) -> str:
    """Look up an order.

    Args:
        order: The number on the receipt.
    """
    return f"Order {order} was shipped to Zoë."


def fact_checker(checker):
    @tool(idempotent=True)
    async def check_fact(claim: str, context: ToolContext) -> str:
        """Have a second agent check a claim."""
        result = await checker.run(claim, session=f"check-{context.call_id}")
        result.raise_for_status()
        return result.text

    return check_fact


def shop(db, url, ledger, *, model=MODEL, stall=0, **options):
    """Each effect is a line in `ledger`. A tool takes `stall` seconds more to return."""

    async def effect(name, context):
        with open(ledger, "a") as file:
            print(context.session, name, context.call_id, file=file)
        await asyncio.sleep(stall)
        return "ok"

    @tool(idempotent=True)
    async def track(context: ToolContext) -> str:
        """Track the parcel."""
        return await effect("track", context)

    @tool
    async def ship(context: ToolContext) -> str:
        """Ship the parcel."""
        return await effect("ship", context)

    @tool(approval=True)
    async def refund(context: ToolContext) -> str:
        """Refund the parcel."""
        return await effect("refund", context)

    access = {"db": db, "api_base": url, "api_key": KEY}
    tools = [track, ship, refund, fact_checker(Agent(MODEL, system="Check.", **access))]
    options = {"context_window": 2000, "debounce": 0, **options}
    return Agent(model, tools=tools, system="Run the shop.", **access, **options)


ARGUMENTS = {"check_fact": {"claim": "Is it so?"}, "bash": {"command": 'pwd >> "$LEDGER"'}}


def obliging(body):
    """A model with no memory. It answers "Call NAME." with that call, and all else with "Done."."""
    content = body["messages"][-1]["content"]
    last = content if isinstance(content, str) else content[-1].get("text", "")
    if last.startswith("Call "):
        name = last.removeprefix("Call ").rstrip(".")
        thought = {"reasoning": "I should.", "signed": True} if "thinking" in body else {}
        return Reply(calls=[Call(name, ARGUMENTS.get(name, {}))], **thought)
    return '{"late": true}' if re.search(r"\blate\b", str(body)) else Reply(["Do", "ne."])
