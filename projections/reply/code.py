"""Where Markdown text is code: in a fence, or between backticks on one line."""

import re
from typing import NamedTuple

# The bounds keep a fence's two lines far smaller than a block, which must have room for them.
_OPENING = re.compile(
    r"([ \t]{0,32}(?:[-*+] |\d{1,3}[.)] )?)(`{3,32}(?=[^`]*$)|~{3,32}(?!~))",
)
_LONGEST_OPENING = 120
_BACKTICKS = re.compile("`+")


class Fence(NamedTuple):
    opening: str  # the line that opens it again
    indent: int
    marker: str

    @property
    def closing(self) -> str:
        return " " * self.indent + self.marker


def fence_after(fence: Fence | None, line: str) -> Fence | None:
    """The fence that is open after a line, given the one that was open before it."""
    if fence:
        mark = line.strip()
        closes = mark.startswith(fence.marker) and not mark.strip(fence.marker[0])
        return None if closes and line.index(mark) < fence.indent + 4 else fence
    if opened := _OPENING.match(line):
        opening = line.rstrip() if len(line) <= _LONGEST_OPENING else opened[0]
        return Fence(opening, len(opened[1]), opened[2])
    return None


class CodeTracker:
    """Follows a text. It must not be cut inside a run of backticks."""

    __slots__ = ("_line", "fence", "span")

    def __init__(self) -> None:
        self.fence: Fence | None = None
        self.span = 0  # how many backticks opened the inline code that is still open
        self._line: list[str] = []

    def advance(self, text: str) -> None:
        *ended, rest = text.split("\n")
        for end in ended:
            self.fence = fence_after(self.fence, "".join(self._line) + end)
            self._line.clear()
            self.span = 0
        self._line.append(rest)
        for run in _BACKTICKS.findall(rest):
            if self.span in (0, len(run)):
                self.span = len(run) - self.span
