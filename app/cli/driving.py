"""Takes one run to its end for a command, and reports how it ended."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import closing, redirect_stdout
from shlex import quote
from typing import Any

import click
import msgspec

from turnlog.agent import Agent
from turnlog.cli.activity import Line, in_full, spent
from turnlog.cli.common import db_option, print_json, warn
from turnlog.cli.config import Settings
from turnlog.cli.display import Display
from turnlog.cli.options import agent_from
from turnlog.cli.terminal import approver, until_ctrl_c
from turnlog.cli.text import harmless
from turnlog.core.relay import Callbacks
from turnlog.core.result import RunResult, result_of
from turnlog.projections.state import SessionState
from turnlog.store import read
from turnlog.store.database import connect

EXIT_CODES = {"completed": 0, "failed": 1, "aborted": 1, "waiting": 3}
INTERRUPTED = 130
TIDY_SECONDS = 0.25  # after Ctrl-C, for connections and MCP servers to close

Start = Callable[..., Coroutine[Any, Any, RunResult]]  # takes the callbacks


class Job:
    """One command's run, and how it is shown."""

    def __init__(
        self,
        settings: Settings,
        session: str,
        db: str | None,
        as_json: bool,
        quiet: bool,
        typed: bool,
    ) -> None:
        self._settings, self._session, self._db, self._as_json = settings, session, db, as_json
        # Of a typed answer only the one that fits is printed, so that a pipe gets valid JSON.
        self._typed = typed
        self._display = Display(answer=not (as_json or typed), quiet=quiet)

    def agent(self, **keywords: Any) -> Agent:
        display = self._display
        with redirect_stdout(sys.stderr):  # a tools file may print
            return agent_from(
                self._settings, approver=approver(display), channel=queued_runs(display), **keywords
            )

    def finish(self, agent: Agent, start: Start) -> int:
        with redirect_stdout(sys.stderr):
            result, pressed = drive(
                agent, start, self._display, self._settings["db"], self._session
            )
        if result is None:
            warn("interrupted before the run began")
        code = self.conclude(result) if result else INTERRUPTED
        return leave(INTERRUPTED if pressed else code)

    def conclude(self, result: RunResult) -> int:
        if result.status == "completed" and not self._as_json:
            if self._typed:
                print_json(result.output)
            elif self._display.last is None and result.text:  # it had ended before
                click.echo(
                    harmless(result.text) if sys.stdout.isatty() else result.text, color=True
                )
        report(result, self._display, as_json=self._as_json, db=self._db)
        return EXIT_CODES[result.status]


def fold(db: str, session: str, until: int | None = None) -> SessionState:
    with closing(connect(db, "read")) as log:
        return read.fold(log, read.get_session(log, session), until)


def queued_runs(display: Display) -> Callable[[str], Callbacks]:
    """Messages that came in too late for a run are answered before the process leaves."""

    def ended(result: RunResult) -> None:
        display.note(Line(f"a queued message's run {result.status} · {spent(result.usage)}", "dim"))

    return lambda session: {**display.callbacks(), "on_result": ended}


def drive(
    agent: Agent, start: Start, display: Display, db: str, session: str
) -> tuple[RunResult | None, bool]:
    """The result, unless Ctrl-C came before the run began; and whether Ctrl-C came."""
    results: list[RunResult] = []

    async def hosted() -> bool:
        async with agent:
            try:
                results.append(await start(**display.callbacks()))
            except asyncio.CancelledError:
                if display.last and display.last.run:
                    results.append(result_of(session, fold(db, session, display.last.seq)))
                # A cancelled tool or a server may take its time. The abort is in the log by now.
                loop.call_later(TIDY_SECONDS, loop.stop)
                raise
        return True

    # Not asyncio.run, which at its end would wait for every task and thread that a tool left.
    loop = asyncio.new_event_loop()
    watching = loop.create_task(until_ctrl_c(hosted()))
    watching.add_done_callback(lambda _: loop.stop())
    loop.run_forever()
    display.end_reply()
    return next(iter(results), None), not (watching.done() and watching.result())


def leave(code: int) -> int:
    """Sees to it that no thread of an abandoned tool holds up the exit for long."""
    sys.stdout.flush()
    if code == INTERRUPTED:
        sys.stderr.flush()
        os._exit(code)
    timer = threading.Timer(2, os._exit, [code])
    timer.daemon = True
    timer.start()
    return code


def report(result: RunResult, display: Display, *, as_json: bool, db: str | None) -> None:
    """`db` is the --db that a suggested command needs."""
    if as_json:
        fields = msgspec.structs.asdict(result)
        extras = {"output": result.output is not None, "pending": bool(result.pending)}
        print_json({key: value for key, value in fields.items() if extras.get(key, True)})
    target = arguments_for(result.session, db)
    if result.error:
        what = f"{result.error.cause}: {result.error.message}"
        ending = "aborted" if result.status == "aborted" else f"failed: {what}"
        warn(f"the run in session {result.session} {ending}")
    elif result.status == "waiting":
        for call in result.pending:
            display.note(Line(f"? {in_full(call)}", "yellow"))
        warn(f"the run waits for approval: `turnlog resume {target} --approve`, or --deny")
    else:
        display.note(Line(f"session {result.session} · {spent(result.usage)}", "dim"))


def arguments_for(session: str, db: str | None) -> str:
    return quote(session) + db_option(db)
