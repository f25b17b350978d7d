"""A file of JSON lines as people really save it, and an account of the lines that were no use."""

import codecs
import gzip
import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TypeVar, cast

import msgspec

from turnlog.events.codec import clean_text
from turnlog.importers.result import SkippedLine, shown

MAX_LINE = 32 * 1024 * 1024  # characters
MAX_LOCATED = 100  # skipped lines of one file; the rest are only counted
PROGRESS_STEP = 1024 * 1024  # characters

T = TypeVar("T")


class Lines:
    def __init__(self, path: Path, progress: Callable[[int], None] | None = None) -> None:
        self.path = path
        self.number = 0  # of the current line, from 1
        self.skipped = 0
        self.parsed = 0  # how many of the lines so far are JSON
        self.located: list[SkippedLine] = []
        self.left_out: Counter[str] = Counter()  # sound records that hold no conversation, by type
        self._progress = progress

    def __iter__(self) -> Iterator[str]:
        """The lines that are not blank."""
        with ExitStack() as stack:
            file = stack.enter_context(self.path.open("rb"))
            data = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            # Windows PowerShell's `>` writes UTF-16.
            wide = data.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            text = io.TextIOWrapper(
                cast(IO[bytes], data), "utf-16" if wide else "utf-8-sig", "replace"
            )
            readline, unreported = stack.enter_context(text).readline, 0
            try:
                while line := readline(MAX_LINE + 1):
                    self.number += 1
                    unreported += len(line)
                    if len(line) > MAX_LINE and line[-1] != "\n":
                        while line and line[-1] != "\n":
                            line = readline(PROGRESS_STEP)
                        self.skip(f"longer than {MAX_LINE:,} characters")
                    elif not line.isspace():
                        yield line
                    if unreported > PROGRESS_STEP and self._progress:
                        self._progress(file.tell())
                        unreported = 0
            except EOFError:
                self.number += 1
                self.skip("the compressed file breaks off here")

    def read(self, use: Callable[[str], None]) -> None:
        """Gives each line to `use`, and skips those for which it raises a ValueError."""
        for line in self:
            self.parsed += 1
            try:
                use(line)
            except RecursionError:
                self.skip("nested too deeply")
            except json.JSONDecodeError as error:
                self.parsed -= 1
                torn = not line.endswith("\n")
                reason = "the last line is unfinished" if torn else f"not JSON: {error.msg}"
                self.skip(reason)
            except ValueError as error:
                self.skip(str(error)[:200])

    def skip(self, reason: str) -> None:
        self.skipped += 1
        if len(self.located) < MAX_LOCATED:
            self.located.append(SkippedLine(shown(self.path), self.number, reason))


def parser(shape: type[T]) -> Callable[[str], T]:
    """It raises json.JSONDecodeError for what is not JSON, and else msgspec.ValidationError."""
    decode = msgspec.json.Decoder(shape, strict=False).decode

    def parse(line: str) -> T:
        try:
            return decode(line)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # JavaScript writes half a surrogate pair where it cuts a string, and files that
            # were joined have a byte order mark in the middle.
            value = json.loads(line.lstrip("\ufeff"), parse_constant=lambda _: None)
            return decode(clean_text(json.dumps(value, ensure_ascii=False)))

    return parse
