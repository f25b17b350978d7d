"""`turnlog sql`."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import click
import msgspec

from turnlog.cli.commands.base import command
from turnlog.cli.config.database import open_log
from turnlog.cli.text.plain import harmless
from turnlog.events.errors import InputError

MEASURED_ROWS = 500  # they decide a table's widths, so that the rest can stream
PADDED_WIDTH = 60


@command("sql")
@click.argument("query", required=False)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def sql_(query: str | None, as_csv: bool, db: str | None, as_json: bool) -> None:
    """Run a read-only SQL query on the log.

    A QUERY of - is read from standard input. With none, lists the views and their columns.

    \b
    turnlog sql "SELECT model, sum(cost) FROM model_calls GROUP BY model"
    """
    from turnlog.cli.text.tabular import write_csv
    from turnlog.store.schema import VIEWS

    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    with open_log(db) as log:
        if query is None:
            views = [(view, log.sql_rows(f"SELECT * FROM {view} LIMIT 0")[0]) for view in VIEWS]
            if not (as_csv or as_json):
                listing = click.HelpFormatter()
                listing.write_dl([(view, ", ".join(names)) for view, names in views])
                return click.echo(listing.getvalue(), nl=False)
            columns = ["view", "column"]
            rows: Iterator[Any] = ((view, name) for view, names in views for name in names)
        else:
            columns, rows = log.sql_rows(query)
        (_write_json if as_json else write_csv if as_csv else _write_table)(columns, rows)
    return None


def _write_json(columns: Sequence[str], rows: Iterator[Any]) -> None:
    encode, write = msgspec.json.Encoder(enc_hook=str).encode, sys.stdout.buffer.write
    write(b"[")
    for at, row in enumerate(rows):
        write((b",\n" if at else b"") + encode(dict(zip(columns, row, strict=True))))
    write(b"]\n")


def _write_table(columns: Sequence[str], rows: Iterator[Any]) -> None:
    from turnlog.cli.text import tabular

    first = list(islice(rows, MEASURED_ROWS))
    texts = [
        at
        for at in range(len(columns))
        if not any(isinstance(row[at], int | float) for row in first)
    ]
    header, room = [_cell(name) for name in columns], tabular.screen_width()
    limit = PADDED_WIDTH if room == sys.maxsize else room
    measured = ([_cell(value)[:limit] for value in row] for row in first)
    widths = tabular.column_widths([header, *measured], texts, room)
    click.secho(tabular.line(header, widths, texts).rstrip(), bold=True)
    for row in chain(first, rows):
        cells = [_cell(value) for value in row]
        for at in texts if room < sys.maxsize else ():
            cells[at] = tabular.shortened(cells[at], max(widths[at], 12))
        sys.stdout.write(tabular.line(cells, widths, texts).rstrip() + "\n")


def _cell(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.14g}"
    text = value.hex() if isinstance(value, bytes) else str(value)
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")
