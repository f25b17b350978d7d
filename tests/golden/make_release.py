"""Keeps, in `release-VERSION/`, what a release's users have: programs, recordings and open runs.

Run it once for a release, from `tests/`, with that release's own Python and checkout:

    CHECKOUT/.venv/bin/python -m golden.make_release CHECKOUT
"""

import asyncio
import json
import multiprocessing
import os
import re
import shutil
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import turnlog
from golden import agents
from golden.agents import CLAUDE, KEY, MODEL, Verdict, obliging, order_status, shop
from support import cli
from support.runs import error, is_summary, types
from support.server import Call, Hold, Reply, ScriptedServer, until, until_sync

HERE = Path(__file__).parent
# Which of each page's Python blocks are whole programs, counted from 1.
PAGES = {"README": [1], "docs/python": [1, 3], "docs/debugging": [1, 2], "docs/usage": [1]}


def copy_programs(checkout, folder):
    shutil.copytree(checkout / "examples", folder, ignore=shutil.ignore_patterns("__pycache__"))
    for page, numbers in PAGES.items():
        text = (checkout / f"{page}.md").read_text(encoding="utf-8")
        blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        for number in numbers:
            name = f"{Path(page).name.lower()}_{number}.py"
            (folder / name).write_text(blocks[number - 1], encoding="utf-8")


def write_recordings(db, server):
    def record(session, replies, prompt, model=MODEL, output_type=None, **options):
        server.script = replies
        agent = turnlog.Agent(model, db=db, api_base=server.url, api_key=KEY, **options)
        agent.run_sync(prompt, session=session, output_type=output_type).raise_for_status()

    workspace = Path(agents.RECORDED_WORKSPACE)
    workspace.mkdir()
    try:
        agents.fill(workspace)
        prices = {"path": "src/prices.py"}
        replies = [
            [Call("ls"), Call("find", {"pattern": "**/*.py"}), Call("grep", {"pattern": "TEA"})],
            [Call("read", prices), Call("read", {"path": "logo.png"})],
            Call("edit", {**prices, "old_text": "250", "new_text": "300"}),
            Call("write", {"path": "notes/tea.txt", "content": "Tea costs 300.\n"}),
            Call("bash", {"command": "cat src/prices.py notes/tea.txt"}),
            "It was not late.",
            '{"late": false}',
        ]
        tools = turnlog.builtin_tools(workspace)
        options = {"tools": tools, "workspace": workspace, "yes": True, "output_type": Verdict}
        sighted = {MODEL: turnlog.ModelSettings(vision=True)}
        record("builtin", replies, "Raise the price of tea.", models=sighted, **options)
    finally:
        shutil.rmtree(workspace)

    look, late = Call("order_status", {"order": 7}), '{"late": true}'
    thought = Reply("One moment.", reasoning="Let me look.", signed=True, calls=[look])
    for session, first, options in (
        ("anthropic", thought, {"model": CLAUDE, "thinking": "low"}),
        ("openai", look, {"model": "openai/gpt-4o", "transport": "litellm", "temperature": 0}),
    ):
        options |= {"tools": [order_status], "system": "Be brief.", "output_type": Verdict}
        record(session, [first, late], "Is order 7 late?", **options)
        record(session, [error(529, "Overloaded"), late], "Sure?", **options)

    access = {"db": db, "api_base": server.url, "api_key": KEY}
    checker = turnlog.Agent(MODEL, system="Check.", tools=[order_status], **access)
    replies = [Call("check_fact", {"claim": "Order 7 left."}), look, "True.", "It left."]
    record("delegating", replies, "Did order 7 leave?", tools=[agents.fact_checker(checker)])


async def write_waiting_runs(db, server, ledger):
    server.script = obliging
    agent = shop(db, server.url, ledger)
    await agent.run("Call refund.", session="waits")
    await agent.run("Call refund.", session="waits-typed", output_type=Verdict)
    await agent.run("Call refund.", session="waits-queued")
    await agent.run("Are you there?", session="waits-queued")
    await agent.send("waits-queued", "And then?", id="m1", mode="followup")
    claude = shop(db, server.url, ledger, model=CLAUDE, thinking="low", context_window=None)
    await claude.run("Call refund.", session="waits-anthropic")
    model = ("--model", MODEL, "--api-base", server.url)
    where = ("--session", "waits-bash", "--db", db, "--workspace", agents.BASH_WORKSPACE)
    cli.turnlog("run", "Call bash.", *model, *where, code=3)


async def steer_and_abort(db, url, ledger, session, **callbacks):
    async with shop(db, url, ledger, stall=600) as agent:
        running = asyncio.create_task(agent.run("Call ship.", session=session, **callbacks))
        await until(lambda: effects(ledger, session))
        await agent.steer(session, "Use the blue box.")
        await agent.abort(session)
        await running


def die_once_aborted(*arguments):
    def die(record):
        if record.type == "run.aborted":
            os.kill(os.getpid(), signal.SIGKILL)

    asyncio.run(steer_and_abort(*arguments, on_event=die))


def work(db, url, ledger, session, prompts):
    for prompt in prompts:
        shop(db, url, ledger, stall=600).run_sync(prompt, session=session)


@contextmanager
def killed(function, *arguments):
    """Runs the function in a process of its own, which gets SIGKILL when the block ends."""
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()
    assert process.exitcode == -signal.SIGKILL


def write_killed_runs(db, server, ledger):
    def working(session, *prompts):
        return killed(work, db, server.url, ledger, session, prompts)

    def held_if(condition):
        return lambda body: Reply("Half of", hold=Hold()) if condition(body) else obliging(body)

    def await_the_half(count):
        halves = "SELECT 1 FROM events WHERE type = 'model.delta' AND data LIKE '%Half of%'"
        with turnlog.open(db) as log:
            until_sync(lambda: len(log.sql(halves)) == count)

    server.script = held_if(lambda body: True)
    with working("killed-streaming", "Hello."):
        await_the_half(1)
    with working("killed-with-inbox", "Hello.") as owner:
        await_the_half(2)
        os.kill(owner.pid, signal.SIGSTOP)  # so it holds the session, and reads no inbox
        sender = shop(db, server.url, ledger)
        for number, (text, mode) in enumerate([("One.", "collect"), ("Call ship.", "followup")]):
            asyncio.run(sender.send("killed-with-inbox", text, id=f"m{number}", mode=mode))
    assert "input.queued" not in types(db, "killed-with-inbox")
    server.script = held_if(is_summary)
    with working("killed-compacting", *(f"Note {n}: " + "it left. " * 150 for n in range(9))):
        await_the_half(3)
    server.script = held_if(lambda body: "tools" not in body)
    with working("killed-delegating", "Call check_fact."):
        await_the_half(4)

    server.script = obliging
    for session, prompt in ("killed-idempotent", "Call track."), ("killed-unsafe", "Call ship."):
        with working(session, prompt):
            until_sync(lambda session=session: effects(ledger, session))
    asyncio.run(steer_and_abort(db, server.url, ledger, "steered-aborted"))
    with killed(die_once_aborted, db, server.url, ledger, "steered-aborted-killed") as process:
        process.join()

    server.script = [error(429, "Rate limit reached", **{"Retry-After": "5"})]
    with working("killed-retrying", "Hello."):
        until_sync(lambda: not server.script and "attempt.started" in types(db, "killed-retrying"))


def effects(ledger, session):
    return [line for line in ledger.read_text().splitlines() if line.startswith(f"{session} ")]


def report(db):
    """What the release says of each session."""
    with turnlog.open(db) as log:
        verified, sessions = log.verify(), {}
        assert verified.ok, verified.problems
        for name, status in sorted((row.session, row.status) for row in log.sessions()):
            check = log.check_replay(name)
            assert check.identical, check
            sessions[name] = {"status": status, "unchecked": check.unchecked}
    return {"head": verified.head, "sessions": sessions}


def write_release(checkout, scratch):
    folder = scratch / "release"
    copy_programs(checkout, folder / "programs")
    (ledger := folder / "effects.txt").touch()
    with ScriptedServer() as server:
        write_recordings(scratch / "recordings.sqlite", server)
        asyncio.run(write_waiting_runs(scratch / "runs.sqlite", server, ledger))
        write_killed_runs(scratch / "runs.sqlite", server, ledger)
    assert server.refused == []
    for db in scratch.glob("*.sqlite"):
        with closing(sqlite3.connect(db)) as connection:
            connection.execute("VACUUM")
        shutil.copyfile(db, folder / db.name)
    for db in (checkout / "tests/golden").glob("format-*.sqlite"):
        shutil.copyfile(db, scratch / db.name)
    reported = {db.name: report(db) for db in sorted(scratch.glob("*.sqlite"))}
    (folder / "reported.json").write_text(json.dumps(reported, indent=1) + "\n")
    return folder


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    checkout, target = Path(sys.argv[1]).resolve(), HERE / f"release-{version('turnlog')}"
    if target.exists():
        sys.exit(f"{target.name} exists, and what a release wrote is never written again")
    if not Path(turnlog.__file__).is_relative_to(checkout):
        sys.exit(f"this Python does not run the turnlog of {checkout}")
    with TemporaryDirectory() as scratch:
        shutil.copytree(write_release(checkout, Path(scratch)), target)
