"""Walks a folder, and searches its files when run as a program.

A regular expression can hold the interpreter's lock for hours, so grep runs this file in a process
that can be ended. It imports no other package, to start quickly.
"""

import json
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from turnlog.core.workspace_files import UnusableError, confine

SKIPPED = {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__"}
LINE_CHARACTERS = 500
_PIECE_CHARACTERS = 1 << 20


def walk(top: str, glob: str) -> Iterator[str]:
    """The paths under `top` that match, in a fixed order. Linked folders are not entered."""
    patterns = [pattern.strip("/").split("/") for pattern in _expand(glob.removeprefix("./"))]
    patterns = [parts if "/" in glob.rstrip("/") else ["**", *parts] for parts in patterns]
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(set(folders) - SKIPPED)
        above = folder[len(top) :].split("/")
        for name in sorted(files + folders):
            parts = [*filter(None, above), name]
            if any(_fits(parts, pattern) for pattern in patterns):
                yield os.path.join(folder, name)


def _expand(glob: str) -> list[str]:
    """Spells out one group of alternatives, as in `*.{js,ts}`."""
    group = re.search(r"\{([^{}]*,[^{}]*)\}", glob)
    if not group:
        return [glob]
    return [glob[: group.start()] + each + glob[group.end() :] for each in group[1].split(",")]


def _fits(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    reached = {0}  # how many parts the pattern so far can cover
    for step in pattern:
        if step == "**" and reached:
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], step)}
    return len(parts) in reached


def _matches(workspace: str, top: str, glob: str, pattern: re.Pattern[str]) -> Iterator[str]:
    root = Path(workspace)
    for path in walk(top, glob) if os.path.isdir(top) else [top]:
        with suppress(UnusableError, OSError):
            # `top` is resolved and the walk enters no link, so only the last name can lead out.
            real = str(confine(Path(path), root)) if os.path.islink(path) else path
            if os.path.isfile(real):
                for number, text in _matching_lines(real, pattern):
                    yield f"{os.path.relpath(path, workspace)}:{number}: {text}"


def _matching_lines(file: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    with open(file, encoding="utf-8-sig", errors="replace", newline="\n") as stream:
        number = 1
        while (piece := stream.readline(_PIECE_CHARACTERS)) and "\0" not in piece:
            line = piece.removesuffix("\n").removesuffix("\r")
            if found := pattern.search(line):
                yield number, _excerpt(line, found.start())
            number += piece.endswith("\n")


def _excerpt(line: str, at: int) -> str:
    start = max(0, min(at - LINE_CHARACTERS // 2, len(line) - LINE_CHARACTERS))
    end = start + LINE_CHARACTERS
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))


def main() -> None:
    job = json.load(sys.stdin)
    signal.alarm(job["seconds"])  # ends this process even if its parent is gone
    try:
        pattern = re.compile(job["pattern"], re.IGNORECASE if job["ignore_case"] else 0)
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(f"The pattern is not valid: {error}. Set `literal` to search for plain text.")
    for line in islice(_matches(job["workspace"], job["top"], job["glob"], pattern), job["count"]):
        print(json.dumps(line), flush=True)
