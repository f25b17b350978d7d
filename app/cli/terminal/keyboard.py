"""The person at the keyboard: what they type, and their Ctrl-C."""

import asyncio
import os
import re
import signal
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from turnlog.cli.terminal.display import Display

# Arrows and the like, and control keys other than Tab and Enter.
_NOT_TEXT = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|[\x00-\x08\x0b-\x1f\x7f]")


def is_attended() -> bool:
    """A background job would be stopped as soon as it asked."""
    try:
        return os.isatty(0) and os.isatty(2) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # a terminal that controls no job
        return True


def typed_ahead() -> str:
    """Takes all that has been typed and not read, with the line that has no end yet."""
    before, by_key = termios.tcgetattr(0), termios.tcgetattr(0)
    by_key[3] &= ~termios.ICANON
    by_key[6][termios.VMIN] = by_key[6][termios.VTIME] = 0
    termios.tcsetattr(0, termios.TCSANOW, by_key)
    try:
        return _as_text(b"".join(iter(lambda: os.read(0, 4096), b"")))
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)  # a key in between would count as a line


def _as_text(keys: bytes) -> str:
    return _NOT_TEXT.sub("", keys.decode(errors="replace").replace("\r", "\n"))


async def typed_line() -> str:
    loop, typed, line = asyncio.get_running_loop(), asyncio.Event(), b""
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
        return _as_text(line := os.read(0, 4096))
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
