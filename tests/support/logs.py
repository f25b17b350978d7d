"""Sessions of every kind, written by the real runner, and ways to tamper with them."""

import asyncio
import sqlite3
from contextlib import closing

import msgspec

from turnlog import Agent, ModelSettings, tool
from turnlog.store import chain
from turnlog.testing import Call, Fail, Reply, ScriptedModel

PRICES = ModelSettings(input=3, output=15)


@tool(idempotent=True)
def look_up(order: str) -> str:
    """Look up an order."""
    return f"order {order} has shipped"


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"refunded {order}"


@tool
def broken() -> str:
    """Always fails."""
    raise RuntimeError("the warehouse is down")


@tool
def dump(size: int) -> str:
    """Gives a long text."""
    return "a line of stock\n" * size


@tool
async def hang() -> str:
    """Never returns."""
    await asyncio.Event().wait()


TOOLS = [look_up, refund, broken, dump, hang]


def agent(db, script, name="scripted/model", delay=0.0, **options):
    model = ScriptedModel(script, name=name, settings=PRICES, delay=delay)
    return Agent(model, db=db, **{"tools": TOOLS, "retry_delay": 0.001, **options})


def run(db, session, script, prompt="Where is order 7?", **options):
    return agent(db, script, **options).run_sync(prompt, session=session)


def eventful(db, session="eventful"):
    """A cut stream, a retry, parallel calls of which one fails, an approval and an answer."""
    script = [
        Fail("stream_cut", "the connection closed", text="Let me look"),
        Reply("Looking now.", [Call("look_up", {"order": "7"}), Call("broken")], "Check first."),
        Call("refund", {"order": "7"}),
        "It has shipped, and is refunded.",
    ]
    return run(db, session, script, system="Be brief.", approver=lambda call: True)


def compacted(db, session="compacted"):
    """Results that are cut and then summarised, in a window of 2,000 tokens."""
    sizes = iter([100, 400, 101, 102, 103])

    def script(request):
        if not request["tools"]:
            return "The user wants the stock counted."
        size = next(sizes, None)
        return Call("dump", {"size": size}) if size else "Counted."

    return run(db, session, script, "Count the stock.", context_window=2000)


def stopped(db, session, script, when, how, **options):
    """Aborts the run, or leaves it open as a crash would, at the first event of type `when`."""

    async def main():
        async with agent(db, script, **options) as runner:
            reached = asyncio.Event()

            def watch(record):
                if record.type == when:
                    reached.set()

            running = asyncio.create_task(runner.run("Go.", session=session, on_event=watch))
            await reached.wait()
            await (runner.abort(session) if how == "abort" else runner.suspend(0))
            return await running

    return asyncio.run(main())


def sql(db, statement, *params):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement, params).fetchall()


def rewrite(db, session, seq, **fields):
    """Changes an event as a forger would, with every digest and link made to fit."""
    [(key,)] = sql(db, "SELECT id FROM log_sessions WHERE name = ?", session)
    select = "SELECT salt, data, seq, time, type, run, state FROM log_events WHERE session = ?"
    update = "UPDATE log_events SET data = ?, digest = ?, chain = ? WHERE session = ? AND seq = ?"
    link = chain.first_link(session)
    with closing(sqlite3.connect(db)) as connection, connection:
        for salt, data, *header in connection.execute(f"{select} ORDER BY seq", [key]).fetchall():
            if header[0] == seq:
                data = msgspec.json.encode({**msgspec.json.decode(data), **fields}).decode()
            digest = chain.row_digest(salt, data.encode())
            link = chain.link(link, digest, *header)
            connection.execute(update, (data, digest, link, key, header[0]))


def seqs(log, session, event_type):
    return [record.seq for record in log.events(session, types=event_type)]
