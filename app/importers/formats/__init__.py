"""The transcript formats of other programs. A new one is a folder here and a row of `FORMATS`.

Its name also joins those that `SessionImported.format` may hold.
"""

from typing import NamedTuple


class Format(NamedTuple):
    programs: tuple[str, ...]  # that write it
    folder: str  # where the first of them keeps its transcripts
    reader: str  # a `Reader`, by name, so that `turnlog --help` need not load it


FORMATS = {
    "pi": Format(
        ("Pi", "OpenClaw"),
        "~/.pi/agent/sessions",
        f"{__name__}.pi.reader:PiReader",
    ),
    "claude-code": Format(
        ("Claude Code",),
        "~/.claude/projects",
        f"{__name__}.claude.reader:ClaudeReader",
    ),
    "codex": Format(
        ("Codex",),
        "~/.codex/sessions",
        f"{__name__}.codex.reader:CodexReader",
    ),
}

PROGRAMS = [program for row in FORMATS.values() for program in row.programs]
