"""What every command shares: --db, --json, the console and progress."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from shlex import quote
from typing import TYPE_CHECKING, Any

import click
import msgspec

from turnlog.cli.config import layers
from turnlog.cli.text.plain import one_line

if TYPE_CHECKING:
    from rich.console import Console

    from turnlog.log import Log
    from turnlog.projections.session.state import SessionState


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        for option, times in Counter(given).items():
            if times > 1 and _takes_one_value(option):
                warn_of_repeat(option.opts[0])
        return rest


def _takes_one_value(option: click.Parameter) -> bool:
    return isinstance(option, click.Option) and not (
        option.multiple or option.is_flag or option.count
    )


def warn_of_repeat(what: str) -> None:
    """The values are not shown, since one may be a secret."""
    warn(f"{what} is given more than once; only the last counts")


def command(name: str) -> Callable[[Callable[..., int | None]], click.Command]:
    """A command whose function takes `db` and `as_json`, and may return its exit code."""

    def make(function: Callable[..., int | None]) -> click.Command:
        made = click.command(name, cls=_Command)(function)
        made.params += [
            click.Option(
                ["--db"],
                metavar="PATH_OR_URL",
                help="The log. Default: $TURNLOG_DB, else turnlog.toml's, else your data folder.",
            ),
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
        ]
        return made

    return make


def database(db: str | None, files: layers.Config | None = None) -> str:
    """--db, else $TURNLOG_DB, else turnlog.toml's, else the user's data folder."""
    from turnlog.store.opening import resolve

    if db or os.environ.get("TURNLOG_DB"):
        return resolve(db)
    if files is None:
        files = layers.load({})
        if "db" in files.withheld:
            warn(files._replace(withheld=("db",)).warning)
    return resolve(files.settings.get("db"))


def db_option(db: str | None) -> str:
    """A URL is not repeated, since it may hold a password."""
    return f" --db {'URL' if '://' in db else quote(db)}" if db else ""


@cache  # once is enough
def warn(message: str) -> None:
    click.echo(f"turnlog: {one_line(message)}", err=True)


def open_log(db: str | None, *, create: bool = False) -> "Log":
    from turnlog.log import Log
    from turnlog.store.opening import default_location

    location = database(db)
    # A missing file is a mistake only if the user named it.
    return Log(location, create=create or (db is None and location == default_location()))


def fold(db: str, session: str, until: int | None = None) -> "SessionState":
    from turnlog.store import read
    from turnlog.store.opening import connect

    with closing(connect(db, "read")) as log:
        return read.fold(log, read.get_session(log, session), until)


def print_json(value: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def console(*, stderr: bool = False) -> "Console":
    """Markup is off, so text stays text: style it with rich.text.Text, after `harmless`."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 160
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal's standard error. Call it with the work done and the work in all."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True) as bars:
        bar = bars.add_task(label, total=None)
        yield lambda done, total: bars.update(bar, completed=done, total=total)
