"""What the readers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container
from typing import Any, TypeVar

import msgspec

from turnlog.events.codec import clean_text
from turnlog.importers.lines import Lines, parser
from turnlog.importers.stash import Stash
from turnlog.importers.transcript import Transcript
from turnlog.importers.values import Moment, milliseconds

T = TypeVar("T")


class Typed(msgspec.Struct):
    type: Any = None


parse_type = parser(Typed)


class Reader(ABC):
    def __init__(self, lines: Lines, stash: Stash, time: int) -> None:
        self.lines = lines
        self.stash = stash
        self.time = time  # of the last record that had one
        self.transcripts: list[Transcript] = []

    def read(self) -> list[Transcript]:
        self.lines.read(self.take)
        self.finish()
        return [transcript for transcript in self.transcripts if transcript.nodes]

    @abstractmethod
    def take(self, line: str) -> None:
        """Raises ValueError if the line is of no use."""

    def finish(self) -> None:  # noqa: B027
        """For what only the whole file tells."""

    @property
    def file_name(self) -> str:
        """Names a session whose own id is missing."""
        return clean_text(self.lines.path.name).partition(".")[0]

    def clock(self, moment: Moment) -> int:
        if moment is not None:
            self.time = milliseconds(moment)
        return self.time


def parse_known(parse: Callable[[str], T], line: str, types: Container[str]) -> T | None:
    """None for a record of another type, which may use a familiar field for anything."""
    try:
        return parse(line)
    except msgspec.ValidationError:
        if str(parse_type(line).type) in types:
            raise
        return None
