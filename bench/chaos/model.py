"""A flaky model that knows only what its request says, so that a lost message stays unanswered.

A message reads `<ORDER TOOL>`. The model calls that tool once, with `did:ORDER.`, and then answers
`done:ORDER.` Its summaries keep the orders that are still open.
"""

import re
from collections.abc import Callable
from random import Random

from support.server import Call, Error, Hangup, Raw, Reply

WINDOW = 1400  # tokens
FAILING = 0.1  # of all calls
NO_TOOL = "chat"

_FAILURES = (
    Error(429, {"error": {"message": "Rate limit reached"}}, {"retry-after": "0.1"}),
    Error(500, {"error": {"message": "The server had an error"}}),
    Error(503, {"error": {"message": "Overloaded"}}),
    Hangup(),
    Raw([b"data: {not json\n\n"]),
    Reply("Half of", cut=True),
    Reply("Half of", calls=[Call("pay", '{"order": "cut')], cut=True),
)


def orders_marked(mark: str, text: str) -> list[str]:
    return re.findall(rf"{mark}:(\w+)\.", text)


def flaky(dice: Random) -> Callable[[dict], object]:
    return lambda body: dice.choice(_FAILURES) if dice.random() < FAILING else _reply(body)


def _reply(body: dict) -> Reply:
    text = str(body["messages"])
    did, done = orders_marked("did", text), orders_marked("done", text)
    waiting = {
        order: NO_TOOL if order in did else tool
        for order, tool in re.findall(r"<(m\w+) (\w+)>", text)
        if order not in done
    }
    if str(body["messages"][0]["content"]).startswith("Summarise the transcript"):
        return Reply(["Open: ", *(f"<{o} {tool}>" for o, tool in waiting.items())], delay=0.02)
    calls = [Call(tool, {"order": f"did:{o}."}) for o, tool in waiting.items() if tool != NO_TOOL]
    if calls:
        return Reply(["One ", "moment."], calls=calls[:3], delay=0.02)
    return Reply([*["Well. "] * 5, *(f"done:{order}. " for order in waiting)], delay=0.02)
