"""Takes one run to its end for a command, and reports how it ended."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import closing, redirect_stdout, suppress
from shlex import quote
from typing import Any

import click
import msgspec

from turnlog.agent import Agent
from turnlog.cli.activity import Line, in_full
from turnlog.cli.common import db_option, print_json, warn
from turnlog.cli.config import Settings
from turnlog.cli.display import Display
from turnlog.cli.options import agent_from
from turnlog.cli.terminal import approver, ctrl_c_cancels
from turnlog.cli.text import harmless, one_line, spent
from turnlog.core.relay import Callbacks
from turnlog.core.result import RunResult, result_of
from turnlog.projections.state import SessionState
from turnlog.store import read
from turnlog.store.database import connect

EXIT_CODES = {"completed": 0, "failed": 1, "aborted": 1, "waiting": 3}
INTERRUPTED = 130
TIDY_SECONDS = 0.5  # after Ctrl-C, for cancelled tools to clean up and servers to close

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
        ask, channel = approver(self._display), queued_runs(self._display)
        return agent_from(self._settings, approver=ask, channel=channel, **keywords)

    def finish(self, agent: Agent, start: Start) -> int:
        with redirect_stdout(sys.stderr):  # what a tool prints is no part of the answer
            result, pressed = drive(
                agent, start, self._display, self._settings["db"], self._session
            )
        if result is None:
            warn("interrupted before the run began")
        code = self.conclude(result) if result else INTERRUPTED
        return leave(INTERRUPTED if pressed else code, self._display)

    def conclude(self, result: RunResult) -> int:
        if result.status == "completed" and not self._as_json:
            if self._typed:
                print_json(result.output)
            elif result.text and not self._display.saw_reply:  # an earlier process got it
                click.echo(
                    harmless(result.text) if sys.stdout.isatty() else result.text, color=True
                )
        tools = self._settings.get("tools", ())
        report(result, self._display, as_json=self._as_json, db=self._db, tools=tools)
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

    async def hosted() -> RunResult:
        async with agent:
            with closing(connect(db, "read")) as log:
                if log.is_locked(session):
                    display.note(Line(one_line(f"session {session} is busy; waiting"), "dim"))
            return await start(**display.callbacks())

    async def watch() -> None:
        while not (task.done() or task.cancelling()):
            await asyncio.wait([task], timeout=0.1)
        await asyncio.wait([task], timeout=TIDY_SECONDS)
        while not task.done() and display.last and display.last.state != "idle":
            await asyncio.wait([task], timeout=0.02)  # the abort is not in the log yet

    # Not asyncio.run, which at its end would wait for every task and thread that a tool left.
    loop = asyncio.new_event_loop()
    task = loop.create_task(hosted())
    try:
        with ctrl_c_cancels(task, display, patience=1):
            loop.run_until_complete(watch())
    finally:
        display.end_reply()
    if task.done() and not task.cancelled():
        return task.result(), False
    if display.last is None:
        return None, True
    state = fold(db, session)
    if state.run.id != display.last.run:  # another process was waiting for its turn
        state = fold(db, session, display.last.seq)
    return result_of(session, state), True


def leave(code: int, display: Display) -> int:
    """Python would wait at exit for the threads that an abandoned tool started."""
    if code == INTERRUPTED or display.saw_abandoned_tool:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(code)
    return code


def report(
    result: RunResult, display: Display, *, as_json: bool, db: str | None, tools: Sequence[str] = ()
) -> None:
    """`db` and `tools` are the options that a suggested command needs."""
    if as_json:
        fields = msgspec.structs.asdict(result)
        unset = {"output": None, "pending": (), "request": None}
        print_json({k: v for k, v in fields.items() if k not in unset or v != unset[k]})
    target = arguments_for(result.session, db)
    if result.error:
        what = f"{result.error.cause}: {result.error.message}"
        ending = "aborted" if result.status == "aborted" else f"failed: {what}"
        warn(f"the run in session {result.session} {ending}")
    elif result.status == "waiting":
        for call in result.pending:
            display.note(Line(f"? {in_full(call)}", "yellow"))
        target += "".join(f" --tools {quote(name)}" for name in tools)
        warn(f"the run waits for approval: `turnlog resume {target} --approve`, or --deny")
    else:
        display.note(Line(f"session {result.session} · {spent(result.usage)}", "dim"))


def arguments_for(session: str, db: str | None) -> str:
    return quote(session) + db_option(db)
