"""`turnlog export`."""

import re
import sys
from typing import Any, get_args

import click

from turnlog.cli.commands.base import command
from turnlog.cli.config.database import open_log
from turnlog.cli.output import print_json
from turnlog.cli.text.plain import counted, one_line
from turnlog.events.errors import InputError
from turnlog.exporters.formats import FORMATS, View, format_of_file


@command("export")
@click.option(
    "--format",
    "format_",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="Default: parquet for a file named so, else jsonl, which `import` reads back.",
)
@click.option(
    "--output",
    "-o",
    metavar="FILE_OR_URL",
    help="A file, or for otlp an OTLP/HTTP endpoint. Default: standard output.",
)
@click.option(
    "--session",
    "sessions",
    multiple=True,
    metavar="ID",
    help="Only this session and its sub-agents. May be repeated.",
)
@click.option(
    "--view",
    type=click.Choice(get_args(View), case_sensitive=False),
    help="The rows of a Parquet file. Default: model_calls.",
)
@click.option("--content", is_flag=True, help="Put prompts, replies and tool results in spans.")
def export_(
    format_: Any,
    output: str | None,
    sessions: tuple[str, ...],
    view: Any,
    content: bool,
    db: str | None,
    as_json: bool,
) -> None:
    """Write the log as JSON lines, ATIF, OpenTelemetry or Parquet.

    \b
    turnlog export --output backup.jsonl
    turnlog export --format atif --session ticket-42 --output trajectory.json
    turnlog export --format otlp --output http://localhost:4318
    """
    output = None if output == "-" else output
    if output and re.fullmatch(r"[\w.-]+:\d+(/.*)?", output):
        raise InputError(f"for an endpoint write http://{output}, and for a file ./{output}")
    format_ = format_ or format_of_file(output or "")
    if not output and not FORMATS[format_].is_text and sys.stdout.isatty():
        raise InputError(f"{format_.capitalize()} is not text; name a file with --output")
    with open_log(db) as log:
        target = output or sys.stdout.buffer
        done = log.export(target, format_, session=sessions, view=view, content=content)
    if output and as_json:
        print_json(done)
    elif output:
        click.echo(one_line(f"Exported {counted(done.sessions, 'session')} to {done.output}"))
