"""steer and abort: reaching a run in another process. Neither needs a model."""

import click

from turnlog.cli.commands.base import command
from turnlog.cli.commands.run import read_prompt
from turnlog.cli.config.database import database
from turnlog.cli.output import print_json
from turnlog.cli.text.plain import one_line


@command("steer")
@click.argument("session")
@click.argument("text")
def steer_(session: str, text: str, db: str | None, as_json: bool) -> None:
    """Add a message to a run that is under way.

    The model sees it before its next call. A TEXT of - is read from standard input.
    """
    from turnlog.core.runtime import control

    text = read_prompt(text)
    run, running = control.steer(database(db), session, text)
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

    from turnlog.core.runtime import control

    run, status = asyncio.run(control.abort(database(db), session, wanted)) or (None, None)
    if as_json:
        print_json({"session": session, "run": run, "aborted": status == "aborted"})
    elif run is None:
        which = f"run {wanted}" if wanted else "run"
        click.echo(one_line(f"Session {session} has no {which} under way."))
    elif status is None:
        click.echo(f"Run {run} has not stopped yet; its process will find the request.")
    elif status == "aborted":
        click.echo(f"Aborted run {run}.")
    else:
        click.echo(f"Run {run} {status} before the abort reached it.")
    return int(run is not None and status is None)
