"""What an export covers. Every format is handed one of these."""

from typing import NamedTuple

from turnlog.exporters.formats import View
from turnlog.projections.reports.rollup import Rollup
from turnlog.store.database import Database
from turnlog.store.writing.appender import Session


class Selection(NamedTuple):
    db: Database  # inside one snapshot
    sessions: list[Session]  # oldest first
    rollup: Rollup  # which of them worked for which
    view: View | None
    content: bool
    output: str | None  # its path or URL; None for a stream
