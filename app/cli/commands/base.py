"""What every command has: --db, --json, and a warning for an option that is given twice."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from turnlog.cli.output import warn_of_repeat

if TYPE_CHECKING:
    pass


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
