"""Cleaning up in spite of cancellation, and giving up on work that ignores it."""

import asyncio
import sys
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")

CLEAN_UP_SECONDS = 0.5  # for a cancelled tool, before it is left behind


def is_stop(error: BaseException) -> bool:
    """Whether it ends this task from outside. Anything else is the fault of the code that raised.

    That includes the CancelledError of code that only awaited something which was cancelled.
    """
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and task.cancelling() > 0
    return isinstance(error, KeyboardInterrupt | GeneratorExit)


async def to_the_end(work: Awaitable[T]) -> T:
    """Awaits `work` however often the caller is cancelled, and only then passes that on.

    A cancelled caller gets its CancelledError even if the work fails, with that as its cause.
    """
    task = asyncio.ensure_future(work)
    handled = sys.exception()  # by the caller, if this is its cleaning up
    cancelled = handled if isinstance(handled, asyncio.CancelledError) else None
    interrupted = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled, interrupted = cancelled or error, True
    failure = None if task.cancelled() else task.exception()
    if cancelled and (failure or interrupted):
        raise cancelled from cancelled.__cause__ or failure
    return task.result()


async def within(seconds: float, work: Awaitable[T]) -> T:
    """Like `asyncio.wait_for`, which would wait for ever on work that swallows its cancellation."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task], timeout=seconds)
        if task.done():
            return task.result()
        raise TimeoutError
    finally:
        if task.cancel():
            await asyncio.wait([task], timeout=CLEAN_UP_SECONDS)
