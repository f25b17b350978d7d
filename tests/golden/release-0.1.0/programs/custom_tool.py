"""Tools of your own, from Python or from the command line.

python examples/custom_tool.py MODEL [API_BASE]
turnlog run "Refund order 7" --tools examples/custom_tool.py --model MODEL
"""

import sys

from turnlog import Agent, ToolContext, tool

ORDERS = {"7": "lost in the post", "8": "delivered"}


@tool(idempotent=True)  # safe to run again after a crash
def order_status(order_id: str) -> str:
    """Look up where an order is.

    Args:
        order_id: The number on the receipt.
    """
    return ORDERS.get(order_id, "no such order")


@tool(approval=True)  # waits until someone approves the call
def refund(order_id: str, context: ToolContext) -> str:
    """Refund an order in full."""
    # The call's id stays the same after a resume: give it to the payment service as its key.
    ORDERS[order_id] = "refunded"
    return f"refunded, with reference {context.call_id}"


def main(model: str, api_base: str | None = None) -> None:
    agent = Agent(model, api_base=api_base, tools=[order_status, refund])
    result = agent.run_sync("Where is order 7?")
    result.raise_for_status()
    print(result.text)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
