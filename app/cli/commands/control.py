"""steer and abort: reaching a run in another process. Neither needs a model."""

import time
from contextlib import closing
from typing import cast

import click

from turnlog.cli.commands.run import read_prompt
from turnlog.cli.common import command, database, print_json
from turnlog.cli.text.plain import one_line
from turnlog.events.errors import InputError

ABORT_SECONDS = 10.0


@command("steer")
@click.argument("session")
@click.argument("text")
def steer_(session: str, text: str, db: str | None, as_json: bool) -> None:
    """Add a message to a run that is under way.

    The model sees it before its next call. A TEXT of - is read from standard input.
    """
    from turnlog.core.models.credentials import secrets_in_environment
    from turnlog.core.prompt.intake import MAX_PROMPT
    from turnlog.events import InputQueued
    from turnlog.store import inbox, read
    from turnlog.store.opening import connect
    from turnlog.store.writing.appender import storable

    text = read_prompt(text)
    if not text.strip() or len(text) > MAX_PROMPT:
        raise InputError(f"the message must have 1 to {MAX_PROMPT:,} characters")
    with closing(connect(database(db), "write")) as log:
        state = read.fold(log, read.get_session(log, session))
        if (run := state.run_id) is None:
            raise InputError(f"session {session!r} has no run under way; use `turnlog run`")
        options = state.run.options
        secrets = secrets_in_environment(options.models)
        message = cast(InputQueued, storable(InputQueued(text, "steer"), secrets)[0])
        inbox.post(log, session, message, {}, options.max_queued)
        running = log.is_locked(session)
    if as_json:
        print_json({"session": session, "run": run, "running": running})
    else:
        when = "before its next call" if running else "once the run is resumed"
        click.echo(f"Queued. The model sees it {when}.")


@command("abort")
@click.argument("session")
@click.option("--run", "wanted", metavar="ID", help="End this run, and no other.")
def abort_(session: str, wanted: str | None, db: str | None, as_json: bool) -> int:
    """End a session's run, in any process.

    It also ends a run that was interrupted, or that waits for an approval.
    """
    import asyncio

    from turnlog.agent import Agent
    from turnlog.store import read
    from turnlog.store.opening import connect
    from turnlog.testing.scripted import ScriptedModel

    location = database(db)

    async def abort() -> None:
        async with Agent(ScriptedModel([]), db=location) as agent:
            await agent.abort(session, run=run)
            await agent.suspend(0)  # this agent must answer no queued message

    with closing(connect(location, "read")) as log:
        run, deadline = read.open_run(log, session), time.monotonic() + ABORT_SECONDS
        if wanted not in (None, run):
            run = None
        if run:
            asyncio.run(abort())
        while run and read.open_run(log, session) == run and time.monotonic() < deadline:
            time.sleep(0.02)
            if not log.is_locked(session) and read.open_run(log, session) == run:
                asyncio.run(abort())  # its owner left without reading the request
        ended = run is not None and read.open_run(log, session) != run
        # An answer that was already in wins over the abort.
        sql = "SELECT status FROM runs WHERE session = ? AND run = ? AND status <> 'aborted'"
        first = log.query(sql, (session, run)) if ended else []
    if as_json:
        print_json({"session": session, "run": run, "aborted": ended and not first})
    elif run is None:
        which = f"run {wanted}" if wanted else "run"
        click.echo(one_line(f"Session {session} has no {which} under way."))
    elif first:
        click.echo(f"Run {run} {first[0][0]} before the abort reached it.")
    elif ended:
        click.echo(f"Aborted run {run}.")
    else:
        click.echo(f"Run {run} has not stopped yet; its process will find the request.")
    return int(run is not None and not ended)
