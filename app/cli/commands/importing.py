"""turnlog import"""

from typing import TYPE_CHECKING

import click

from turnlog.cli.commands.base import command
from turnlog.cli.config import layers
from turnlog.cli.config.database import open_log
from turnlog.cli.output import print_json, progress, warn
from turnlog.cli.text.plain import counted, one_line
from turnlog.importers.formats import FORMATS, PROGRAMS

if TYPE_CHECKING:
    from turnlog.importers.result import ImportResult

SHOWN = 10  # of each list; --json has them all


@command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True))
def import_(paths: tuple[str, ...], db: str | None, as_json: bool) -> int:
    models = layers.load({}).settings.get("models")
    with open_log(db, create=True) as log, progress("Importing") as report:
        result = log.import_(paths, models=models, progress=report)
    _warn([f"skipped {s.path}:{s.line}: {s.reason}" for s in result.skipped_lines], result.skipped)
    _warn([f"passed over {f.path}: {f.reason}" for f in result.unknown], len(result.unknown))
    _warn([f"cannot import {f.path}: {f.reason}" for f in result.refused], len(result.refused))
    if as_json:
        print_json(result)
    else:
        _summarise(result)
    return 2 if result.refused else 0


import_.help = f"""Import {", ".join(PROGRAMS[:-1])} and {PROGRAMS[-1]} transcripts.

PATH is a transcript, a JSONL export of turnlog's, or a folder of them. Importing again adds
only what is new, and the files are never changed.

\b
  turnlog import {" ".join(sorted(row.folder for row in FORMATS.values()))}
"""


def _warn(messages: list[str], count: int) -> None:
    for message in messages[:SHOWN]:
        warn(message)
    if count > SHOWN:
        click.echo(f"turnlog: and {count - SHOWN:,} more like these; see --json", err=True)


def _summarise(result: "ImportResult") -> None:
    files = counted(result.files, "file")
    if result.changed:
        added = f"{counted(result.events, 'event')} to {counted(len(result.changed), 'session')}"
        click.echo(f"Added {added} from {files}:")
    else:
        click.echo(f"Nothing new in {files}.")
    for name in result.changed[:SHOWN]:
        click.echo(f"  {one_line(name)}")
    if len(result.changed) > SHOWN:
        click.echo(f"  and {len(result.changed) - SHOWN:,} more; see `turnlog sessions`")
    if result.left_out:
        kinds = one_line(", ".join(result.left_out), 60)
        records = counted(sum(result.left_out.values()), "record")
        click.echo(f"Left out {records} with no conversation: {kinds}")
    if result.skipped:
        click.echo(f"Skipped {counted(result.skipped, 'line')}.")
