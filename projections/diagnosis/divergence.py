"""What `replay --check` finds. `core/policy/replay.py` does the checking."""

from typing import Any

import msgspec


class ReplayCheck(msgspec.Struct):
    identical: bool = True
    diverged_at: int | None = None
    reason: str | None = None
    recorded: dict[str, Any] | None = None  # the event at `diverged_at`
    expected: dict[str, Any] | None = None  # what the policy decides in its place
    events: int = 0  # that the machine accepted, deltas aside
    decisions: int = 0  # that were made again and matched
    requests: int = 0  # whose digests matched
    unchecked: dict[str, int] = {}  # how many of what could not be checked, and why
