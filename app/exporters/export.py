"""Writing the log in other formats."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import IO, Literal, get_args

import msgspec

from turnlog.events.errors import InputError, checked_flag, missing_extra
from turnlog.log.base import Base
from turnlog.store import read
from turnlog.store.queries.scope import Scope

Format = Literal["jsonl", "atif", "otlp", "parquet"]
View = Literal["model_calls", "tool_calls", "runs", "events"]
Output = str | os.PathLike[str] | IO[bytes]


class Exported(msgspec.Struct):
    format: Format
    output: str | None  # None for a stream
    sessions: int


class Exporting(Base):
    def export(
        self,
        output: Output,
        format: Format = "jsonl",
        *,
        session: str | Sequence[str] | None = None,
        view: View | None = None,
        content: bool = False,
    ) -> Exported:
        """Writes the log, or the named sessions with those of their sub-agents.

        `output` is a path or a binary stream, or for otlp an endpoint's URL. `view` picks the rows
        of a Parquet file, and `content` adds prompts, replies and tool results to spans.
        """
        name = os.fspath(output) if isinstance(output, str | os.PathLike) else None
        url = name if name and "://" in name else None
        _check(format, view, checked_flag("content", content), url)
        db = self._db
        with db.snapshot():
            named = [session] if isinstance(session, str) else list(session or ())
            scopes = [Scope(db, one) for one in named] or [Scope(db)]
            wanted = {key for scope in scopes for key in scope.session_ids()}
            sessions = [each for each in read.all_sessions(db) if each.id in wanted]
            rollup = scopes[0].rollup.within({each.name for each in sessions})
            count = len(sessions)
            if format == "otlp":
                from turnlog.exporters.otlp import send

                spans = send.batches(db, sessions, rollup, content=content)
                if url:
                    return Exported(format, send.send(spans, url), count)
            with self._stream(output) as stream:
                if format == "jsonl":
                    from turnlog.exporters.jsonl import write_jsonl

                    count = write_jsonl(db, sessions, stream)
                elif format == "atif":
                    from turnlog.exporters.atif import write_atif

                    write_atif(db, sessions, rollup.parent_sessions(), stream)
                elif format == "parquet":
                    from turnlog.exporters.parquet import write_parquet

                    write_parquet(db, sessions, view or "model_calls", stream)
                elif name and name.lower().removesuffix(".gz").endswith(".pb"):
                    send.write_protobuf(spans, stream)
                else:
                    send.write_json(spans, stream)
        return Exported(format, name, count)

    def _stream(self, output: Output) -> AbstractContextManager[IO[bytes]]:
        from turnlog.exporters.output import replacing

        if isinstance(output, str | os.PathLike):
            return replacing(output, self._location)
        return nullcontext(output)


def _check(format: str, view: str | None, content: bool, url: str | None) -> None:
    if format not in get_args(Format):
        raise InputError(f"unknown format {format!r}; use {', '.join(get_args(Format))}")
    if view is not None and view not in get_args(View):
        raise InputError(f"unknown view {view!r}; use {', '.join(get_args(View))}")
    if view is not None and format != "parquet":
        raise InputError("--view is only for --format parquet")
    if (content or url) and format != "otlp":
        raise InputError(f"{'a URL' if url else '--content'} is only for --format otlp")
    if format in ("otlp", "parquet"):
        try:
            import_module(f"turnlog.exporters.{'otlp.send' if format == 'otlp' else format}")
        except ModuleNotFoundError:
            raise missing_extra(f"--format {format}", format) from None
