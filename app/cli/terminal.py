"""The person at the keyboard: their approvals, and their Ctrl-C."""

import asyncio
import os
import signal
import termios
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

import click

from turnlog.cli.activity import in_full
from turnlog.core.intake import user_name
from turnlog.events import ToolCall

if TYPE_CHECKING:
    from turnlog.cli.display import Display


def is_attended() -> bool:
    """A background job would be stopped as soon as it asked."""
    try:
        return os.isatty(0) and os.isatty(2) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # a terminal that controls no job
        return True


def approver(display: "Display") -> Callable[[ToolCall], Awaitable[bool]] | None:
    async def ask(call: ToolCall) -> bool:
        display.end_reply()
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed ahead answers no question
        click.echo(f"{click.style('?', fg='yellow', bold=True)} {in_full(call)}", err=True)
        while True:
            click.echo(click.style("  Allow this call? [y/N] ", bold=True), nl=False, err=True)
            answer = (await _typed_line()).strip().lower()
            if answer in (b"y", b"yes", b"n", b"no", b""):
                return answer.startswith(b"y")

    ask.__name__ = user_name()  # the log's word for who decided
    return ask if is_attended() else None


async def _typed_line() -> bytes:
    loop, typed, line = asyncio.get_running_loop(), asyncio.Event(), b""
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
        return (line := os.read(0, 4096))
    finally:
        loop.remove_reader(0)
        if not line.endswith(b"\n"):
            click.echo(err=True)


def hide_typing() -> Callable[[], None]:
    """Echoed keys, ^C among them, would upset a display that redraws. Gives the way back."""
    if not (os.isatty(0) and is_attended()):
        return lambda: None
    before, quiet = termios.tcgetattr(0), termios.tcgetattr(0)
    quiet[3] &= ~termios.ECHO
    termios.tcsetattr(0, termios.TCSANOW, quiet)
    return lambda: termios.tcsetattr(0, termios.TCSANOW, before)


@contextmanager
def ctrl_c_cancels(task: asyncio.Future[Any], display: "Display", patience: int) -> Iterator[None]:
    """After `patience` presses, one more ends the process. The log takes that as a crash."""
    presses = count(1)

    # Not the loop's own handler, which a tool that blocks the loop would keep from running.
    def pressed(*_: object) -> None:
        if next(presses) > patience:
            try:
                display.release_terminal()
            finally:
                os._exit(130)
        task.get_loop().call_soon_threadsafe(task.cancel)

    previous = signal.signal(signal.SIGINT, pressed)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
