"""Events of the tool calls in one reply. A call is known by its index in that reply."""

from typing import Literal

from turnlog.events.base import Event
from turnlog.events.content import Image, SkippedImage

# unknown: the tool started, and nobody knows whether it had its effect.
Outcome = Literal["ok", "error", "invalid", "timeout", "unknown", "denied", "skipped"]


class ApprovalRequested(Event, frozen=True):
    type = "approval.requested"
    origin = "policy"

    calls: tuple[int, ...]


class ApprovalDecided(Event, frozen=True):
    type = "approval.decided"
    origin = "either"

    by: str
    approved: tuple[int, ...] = ()
    denied: tuple[int, ...] = ()
    reason: str = ""


class ToolStarted(Event, frozen=True):
    type = "tool.started"
    origin = "policy"

    index: int
    name: str


class ToolProgressed(Event, frozen=True):
    type = "tool.progressed"

    index: int
    text: str  # only what is new


class ToolFinished(Event, frozen=True):
    type = "tool.finished"
    origin = "either"

    index: int
    name: str
    outcome: Outcome
    text: str
    images: tuple[Image, ...] = ()
    skipped_images: tuple[SkippedImage, ...] = ()
