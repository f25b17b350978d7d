"""Finds the files under some paths, and tells each one's format from its content."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Raw, Struct

from turnlog.events.errors import InputError
from turnlog.importers.lines import Lines, parser
from turnlog.importers.values import milliseconds

OPENING_LINES = 1000  # a file's format must show within these

Format = Literal["turnlog", "pi", "claude-code", "codex"]
_CODEX = ("session_meta", "turn_context", "response_item")
_CLAUDE_NOTES = ("file-history-snapshot", "queue-operation")


class Source(NamedTuple):
    """They sort with originals before the files that repeat their calls."""

    is_transcript: bool
    is_sub_agent: bool
    time: int  # of its first record
    size: int
    path: Path
    format: Format


class _Probe(Struct, rename="camel"):
    type: Any = None
    timestamp: Any = None
    format: Any = None
    id: Any = None
    uuid: Any = None
    session_id: Any = None
    leaf_uuid: Any = None
    is_sidechain: Any = None
    message: Raw = Raw()
    payload: Raw = Raw()


_parse = parser(_Probe)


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


def identify(path: Path) -> Source | str:
    """The source, or why the file is none."""
    status = path.stat()
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        return "not a regular file; save it as one first"
    found: Format | None = None
    time, is_sub_agent, first = None, False, ""
    lines = Lines(path)
    for line in islice(lines, OPENING_LINES):
        first = first or line.lstrip()[:2]
        if "\0" in line and lines.number == 1:
            break
        with suppress(ValueError, TypeError, RecursionError):
            probe = _parse(line)
            found, is_sub_agent = found or _format_of(probe), probe.is_sidechain is True
            if found == "turnlog":
                break
            if found and probe.timestamp is not None:
                time = milliseconds(probe.timestamp)
                break
    if found:
        time = status.st_mtime_ns // 1_000_000 if time is None else time
        return Source(found != "turnlog", is_sub_agent, time, status.st_size, path, found)
    if lines.located:
        return f"line {lines.located[0].line} is {lines.located[0].reason}"
    if first in ("[{", "[\n", "{\n"):
        return "one JSON document, where a transcript has one record on each line"
    return "not a transcript of Pi, OpenClaw, Claude Code, Codex or turnlog" if first else "empty"


def _format_of(probe: _Probe) -> Format | None:
    kind = probe.type
    if kind == "turnlog" and probe.format:
        return "turnlog"
    if (kind in _CODEX or (kind == "event_msg" and probe.timestamp)) and probe.payload:
        return "codex"
    if (kind == "session" and probe.id) or (kind == "message" and probe.message):
        return "pi"
    is_message = (
        kind in ("user", "assistant") and probe.message and (probe.session_id or probe.uuid)
    )
    if is_message or kind in _CLAUDE_NOTES or (kind == "summary" and probe.leaf_uuid):
        return "claude-code"
    return None
