"""Cuts a reply into chat-sized blocks whose code fences are balanced.

Every cut is chosen from a window of fixed size, so it does not depend on how the text arrived.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator

from turnlog.projections.reply.code import Fence, fence_after

MIN_BLOCK = 800
MAX_BLOCK = 1200
_WINDOW = MAX_BLOCK + 64  # enough to see what follows the last possible cut

# In order of preference: whether the break lies in a fence, and the text that it consumes.
_BREAKS = [
    (False, re.compile(r"(?<=\S)[ \t\r]*\n[ \t\r]*\n")),
    (False, re.compile(r"(?<=\S)[ \t\r]*\n")),
    (False, re.compile(r"(?:(?<=[.!?])|(?<=[.!?][\"')\u201d])) +|(?<=[\u3002\uff01\uff1f])")),
    (False, re.compile(r"(?<=\S)[ \t]+")),
    (True, re.compile(r"\n")),
    (True, re.compile(r"(?<= )")),
    (False, re.compile("")),
    (True, re.compile("")),
]
_BLANK_LINES = re.compile(r"\s*\n")
_LIKE_A_FENCE = re.compile(r"[ \t]*(?:[-*+] |\d+[.)] )?(?:```|~~~)")


class _Window:
    """The text from a block's start, and the fence that is open at each place in it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0]
        self._fences: list[Fence | None] = [None]
        for line in text.split("\n"):
            self._starts.append(self._starts[-1] + len(line) + 1)
            self._fences.append(fence_after(self._fences[-1], line))

    def fence_at(self, end: int) -> Fence | None:
        line = bisect_right(self._starts, end) - 1
        return fence_after(self._fences[line], self.text[self._starts[line] : end])

    def block(self, end: int) -> str:
        fence = self.fence_at(end)
        return f"{self.text[:end]}\n{fence.closing}" if fence else self.text[:end].rstrip()

    def best_break(self) -> tuple[int, int]:
        """Where the block ends, and where the next one begins."""
        return next(self._breaks(), (MIN_BLOCK, MIN_BLOCK))

    def _breaks(self) -> Iterator[tuple[int, int]]:
        for fenced, pattern in _BREAKS:
            for found in reversed(list(pattern.finditer(self.text, MIN_BLOCK))):
                end, resume = found.span()
                if end > MAX_BLOCK or bool(self.fence_at(end)) != fenced:
                    continue
                whole_line = "\n" in found[0]
                if len(self.block(end)) <= MAX_BLOCK and (whole_line or self._splits(end, resume)):
                    yield end, resume

    def _splits(self, end: int, resume: int) -> bool:
        """Whether a line can be cut here without making or breaking a fence's line."""
        line = bisect_right(self._starts, end) - 1
        same_fence = self._fences[line] == self.fence_at(end) == self._fences[line + 1]
        return same_fence and not _LIKE_A_FENCE.match(self.text, resume)


class BlockCutter:
    __slots__ = ("_pieces", "_reopening", "_size")

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = 0
        self._reopening = ""

    def feed(self, text: str) -> list[str]:
        self._pieces.append(text)
        self._size += len(text)
        return self._cut(keep=_WINDOW) if self._size > _WINDOW else []

    def finish(self) -> list[str]:
        return self._cut(keep=0)

    def _cut(self, keep: int) -> list[str]:
        text, at = "".join(self._pieces), 0
        blocks = []
        while len(text) - at > keep:
            if not self._reopening and (blank := _BLANK_LINES.match(text, at, at + _WINDOW)):
                at = blank.end()
                continue
            window = _Window(self._reopening + text[at : at + _WINDOW])
            end, resume = len(window.text.rstrip()), len(window.text)
            if len(text) - at > _WINDOW or len(window.block(end)) > MAX_BLOCK:
                end, resume = window.best_break()
            if window.text[len(self._reopening) : end].strip():
                blocks.append(window.block(end))
            at += resume - len(self._reopening)
            fence = window.fence_at(end)
            self._reopening = f"{fence.opening}\n" if fence else ""
        self._pieces, self._size = [text[at:]], len(text) - at
        return blocks
