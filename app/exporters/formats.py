"""The formats that a log can be exported in. A new one is a module and a row here.

The command line reads this at its start, so it imports no format's module.
"""

import os
from typing import IO, Literal, NamedTuple

import msgspec

FormatName = Literal["jsonl", "atif", "otlp", "parquet"]
View = Literal["model_calls", "tool_calls", "runs", "events"]
Output = str | os.PathLike[str] | IO[bytes]
Option = Literal["view", "content", "url"]


class Format(NamedTuple):
    module: str  # under turnlog.exporters; `export.Writer` says what it must have
    options: tuple[Option, ...] = ()  # that it takes
    extra: str | None = None  # that installs its libraries
    suffix: str | None = None  # of a file's name, by which the command line picks it
    is_text: bool = True  # and so fit for a terminal


FORMATS: dict[FormatName, Format] = {
    "jsonl": Format("jsonl"),
    "atif": Format("atif"),
    "otlp": Format("otlp.send", ("content", "url"), extra="otlp"),
    "parquet": Format("parquet", ("view",), extra="parquet", suffix=".parquet", is_text=False),
}


class Exported(msgspec.Struct):
    format: FormatName
    output: str | None  # None for a stream
    sessions: int


def format_of_file(path: str) -> FormatName:
    """The format that a file's name asks for, or else jsonl."""
    for name, format in FORMATS.items():
        if format.suffix and path.lower().endswith(format.suffix):
            return name
    return "jsonl"
