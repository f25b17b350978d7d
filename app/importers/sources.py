"""Finds the files under some paths, and tells each one's format from its content."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from msgspec import Struct

from turnlog.events.errors import InputError
from turnlog.importers.formats import FORMATS, PROGRAMS
from turnlog.importers.lines import Lines, parser
from turnlog.importers.reader import Reader
from turnlog.importers.values import milliseconds

OPENING_LINES = 1000  # a file's format must show within these

_READERS: list[type[Reader]] = [resolve_name(row.reader) for row in FORMATS.values()]


class UnknownFormatError(Exception):
    """Says why a file is neither a transcript nor an export."""


class Source(NamedTuple):
    """A file to import. They sort with originals before the files that repeat their calls."""

    is_transcript: bool
    is_sub_agent: bool
    time: int  # of its first record
    size: int
    path: Path
    reader: type[Reader] | None  # None: turnlog's own export


class _AnyRecord(Struct):
    type: Any = None
    timestamp: Any = None
    format: Any = None


_parse = parser(_AnyRecord)


def files_under(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Each file once. A folder that cannot be listed stands for itself, to be named later."""
    found: dict[str, Path] = {}
    for given in paths:
        path = Path(os.path.expanduser(given))
        if not os.fspath(given) or not os.path.exists(path):
            raise InputError(f"there is no file or folder {os.fspath(given)!r}")
        for file in _walk(path) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _walk(folder: Path) -> Iterator[Path]:
    errors: list[OSError] = []
    for parent, _, names in os.walk(folder, onerror=errors.append):
        yield from (Path(parent, name) for name in sorted(names))
    yield from (Path(error.filename) for error in errors)


def identify(path: Path) -> Source:
    """Tells a file's format and time from its opening lines, or raises UnknownFormatError."""
    status = path.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise UnknownFormatError("not a regular file; save it as one first")
    reader: type[Reader] | None = None
    time, is_sub_agent, first = status.st_mtime_ns // 1_000_000, False, ""
    lines = Lines(path)
    for line in islice(lines, OPENING_LINES):
        first = first or line.lstrip()[:2]
        if "\0" in line and lines.number == 1:
            break
        with suppress(ValueError, TypeError, RecursionError):
            record = _parse(line)
            if reader is None and record.type == "turnlog" and record.format:
                return Source(False, False, time, status.st_size, path, None)
            reader = reader or next((each for each in _READERS if each.recognises(line)), None)
            if reader:
                is_sub_agent = reader.is_sub_agent(line)
                if record.timestamp is not None:
                    time = milliseconds(record.timestamp)
                    break
    if reader is None:
        raise UnknownFormatError(_why_unknown(lines, first))
    return Source(True, is_sub_agent, time, status.st_size, path, reader)


def _why_unknown(lines: Lines, first: str) -> str:
    if lines.located:
        return f"line {lines.located[0].line} is {lines.located[0].reason}"
    if first in ("[{", "[\n", "{\n"):
        return "one JSON document, where a transcript has one record on each line"
    return f"not a transcript of {', '.join(PROGRAMS)} or turnlog" if first else "empty"
