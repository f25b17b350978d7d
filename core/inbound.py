"""Which queued messages become the next input."""

from itertools import takewhile
from typing import Literal

from turnlog.events import InputAdded
from turnlog.projections.state import SessionState
from turnlog.projections.work import Queued


def steering(state: SessionState) -> InputAdded | None:
    steers = [queued for queued in state.queue.values() if queued.message.mode == "steer"]
    return _as_input(steers, "steer") if steers else None


def next_prompt(state: SessionState) -> InputAdded | None:
    """A follow-up gets a run of its own. An interruption takes along all that waits before it."""
    waiting = list(state.queue.values())
    if interrupts := [at for at, q in enumerate(waiting) if q.message.mode == "interrupt"]:
        return _as_input(waiting[: interrupts[-1] + 1], "user")
    collected = list(takewhile(lambda queued: queued.message.mode != "followup", waiting))
    return _as_input(collected or waiting[:1], "user") if waiting else None


def quiet_from(state: SessionState) -> int | None:
    """When the last of a burst came in, if more of it is worth waiting for."""
    waiting = list(state.queue.values())
    collecting = all(queued.message.mode == "collect" for queued in waiting)
    return waiting[-1].time if waiting and collecting and waiting[0].while_busy else None


def _as_input(waiting: list[Queued], source: Literal["user", "steer"]) -> InputAdded:
    messages = [queued.message for queued in waiting]
    text = messages[0].text
    if len(messages) > 1:
        text = "\n\n".join(f"[Message {n}]\n{m.text}" for n, m in enumerate(messages, 1))
    return InputAdded(
        text,
        tuple(image for message in messages for image in message.images),
        queued=tuple(queued.seq for queued in waiting),
        source=source,
    )
