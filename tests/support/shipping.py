"""A run with tools, a retry, a repair and a compaction, which can be taken up from any point.

    python -m support.shipping DB URL LEDGER run|resume SEQ

runs it in a process that sends itself SIGKILL once event SEQ is committed.
"""

import asyncio
import os
import re
import signal
import sys

import turnlog
from support.server import Call, Error, Reply

ORDERS = 3


def script():
    """It reads the work done from the request, so it needs no memory of a crashed run."""
    faults = {1: Error(429, "Rate limit reached"), 2: Reply(["Now ", "the"], cut=True)}

    def answer(body):
        done = max(map(int, re.findall(r"parcel-(\d)", str(body))), default=0)
        if "tools" not in body:
            return Reply(["Sent up to ", f"parcel-{done}."])
        if done in faults:
            return faults.pop(done)
        if done == ORDERS:
            return Reply(["All ", "sent."])
        parcel = {"parcel": f"parcel-{done + 1}"}
        calls = [Call("ship", parcel, id="call_0"), Call("track", parcel, id="call_1")]
        return Reply(["Next ", "one."], calls=calls, reasoning="Hm.", signed=True)

    return answer


def agent(db, url, ledger, model="openai/test-model"):
    def note(line):
        with open(ledger, "a") as file:
            file.write(f"{line}\n")

    async def ship(parcel: str, context: turnlog.ToolContext) -> str:
        note(f"ship {parcel} {context.call_id}")
        context.progress("packing")
        await asyncio.sleep(0.005)
        return "shipped"

    @turnlog.tool(idempotent=True)
    async def track(parcel: str, context: turnlog.ToolContext) -> str:
        note(f"track {parcel} {context.call_id}")
        await asyncio.sleep(0.01)
        return "on its way " * 80

    options = {"api_base": url, "context_window": 1000, "retry_delay": 0}
    return turnlog.Agent(model, db=db, tools=[ship, track], **options)


if __name__ == "__main__":
    db, url, ledger, verb, last = sys.argv[1:]

    def die(record):
        if record.seq >= int(last):
            os.kill(os.getpid(), signal.SIGKILL)

    shipper = agent(db, url, ledger)
    if verb == "run":
        shipper.run_sync("Ship three parcels.", session="s", on_event=die)
    else:
        asyncio.run(shipper.resume("s", on_event=die))
