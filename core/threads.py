"""Blocking work off the event loop.

The standard executors have a cap, which nested runs could deadlock on, and are joined at exit,
so a stuck tool would hold the process. These threads are daemons, made on demand and reused.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Ending = tuple[Any, BaseException | None]
_Job = tuple[contextvars.Context, Callable[[], Any], asyncio.Future[_Ending]]

IDLE_SECONDS = 60

_idle: list[SimpleQueue[_Job]] = []  # an inbox for each waiting thread
os.register_at_fork(after_in_child=_idle.clear)


async def in_thread(work: Callable[[], T]) -> T:
    """Runs `work` with the caller's context variables. Cancelling abandons it."""
    ended: asyncio.Future[_Ending] = asyncio.get_running_loop().create_future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="turnlog-tool", daemon=True).start()
    inbox.put((contextvars.copy_context(), work, ended))
    value: T
    value, error = await ended
    if error is not None:
        raise error
    return value


def _serve(inbox: SimpleQueue[_Job]) -> None:
    while True:
        try:
            _perform(inbox, *inbox.get(timeout=IDLE_SECONDS))
        except Empty:
            with suppress(ValueError):  # a caller has just taken this inbox: its job is coming
                _idle.remove(inbox)
                return


def _perform(
    inbox: SimpleQueue[_Job],
    context: contextvars.Context,
    work: Callable[[], Any],
    ended: asyncio.Future[_Ending],
) -> None:
    ending: _Ending
    try:
        ending = context.run(work), None
    except BaseException as error:
        ending = None, error
    _idle.append(inbox)  # before the caller wakes, so that its next call finds this thread
    with suppress(RuntimeError):  # the loop closed after abandoning this work
        ended.get_loop().call_soon_threadsafe(_settle, ended, ending)


def _settle(ended: asyncio.Future[_Ending], ending: _Ending) -> None:
    if not ended.done():
        ended.set_result(ending)
