"""`turnlog trust`."""

from pathlib import Path

import click

from turnlog.cli.commands.base import command
from turnlog.cli.config import layers, trust
from turnlog.cli.output import print_json
from turnlog.cli.text.plain import one_line
from turnlog.events.errors import InputError


@command("trust")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
def trust_(folder: Path, revoke: bool, db: str | None, as_json: bool) -> None:
    """Let a folder's turnlog.toml set anything.

    It may then start programs, load Python, approve tools, move the log and say where keys go.
    The trust ends when one of those settings changes.
    """
    file = folder.resolve() / layers.FILE_NAME
    if not (revoke or file.exists()):
        raise InputError(f"there is no {file}")
    settings = {} if revoke else layers.read(file)
    record = trust.record_of(folder)
    try:
        if revoke:
            record.unlink(missing_ok=True)
        else:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_bytes(trust.digest_of(settings))
    except OSError as error:
        raise InputError(f"cannot write in {record.parent}: {error.strerror}") from None
    keys = list(trust.covered_by_trust(settings))
    if as_json:
        print_json({"file": str(file), "trusted": not revoke, "keys": keys})
    elif revoke:
        click.echo(one_line(f"{file} is not trusted."))
    else:
        click.echo(one_line(f"Trusted {file}" + (f" to set {', '.join(keys)}." if keys else ".")))
