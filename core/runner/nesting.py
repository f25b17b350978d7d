"""Which tool call, if any, the current code runs inside."""

from contextvars import ContextVar
from typing import NamedTuple

from turnlog.events import Parent


class Enclosing(NamedTuple):
    parent: Parent
    runs: frozenset[tuple[str, str]]  # the session and id of each run above


ENCLOSING: ContextVar[Enclosing | None] = ContextVar("turnlog_enclosing", default=None)
