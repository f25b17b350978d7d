"""Runs a coroutine for a caller that is not async, whether or not its thread has an event loop."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")

# Loops that stand still until the current code ends, so that nothing on them can be waited for.
BLOCKED_LOOPS: ContextVar[tuple[asyncio.AbstractEventLoop, ...]] = ContextVar(
    "turnlog_blocked_loops", default=()
)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels the work, and is raised once that has ended."""
    loop = None
    with suppress(RuntimeError):
        loop = asyncio.get_running_loop()
    return _beside(loop, work) if loop else asyncio.run(work)


def _beside(blocked: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """A loop cannot run inside another, such as a notebook's, so this one gets a thread."""
    started: Future[asyncio.Task[Any] | None] = Future()

    async def announced() -> T:
        BLOCKED_LOOPS.set((*BLOCKED_LOOPS.get(), blocked))
        started.set_result(asyncio.current_task())
        return await work

    with ThreadPoolExecutor(1, "turnlog-run") as thread:
        ended = thread.submit(copy_context().run, asyncio.run, announced())
        try:
            return ended.result()
        except BaseException:
            if not ended.done() and (task := started.result()):
                with suppress(RuntimeError):  # its loop has closed meanwhile
                    task.get_loop().call_soon_threadsafe(task.cancel)
            raise
