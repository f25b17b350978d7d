"""History that turnlog did not run itself."""

from turnlog.events.base import Event
from turnlog.events.content import Message


class MessageImported(Event, frozen=True):
    type = "message.imported"

    message: Message


class CompactionImported(Event, frozen=True):
    type = "compaction.imported"

    summary: str
    keep_from: int | None = None  # the first message kept; None: none is
    tokens_before: int | None = None
