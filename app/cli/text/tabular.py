"""Rows as CSV, and as aligned columns for a terminal."""

import csv
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from rich.cells import cell_len

from turnlog.cli.text.plain import harmless

GAP = "  "
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and full-width


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    on_screen = sys.stdout.isatty()
    lines = ([_csv_cell(value, on_screen) for value in row] for row in chain([header], rows))
    csv.writer(sys.stdout).writerows(lines)


def _csv_cell(value: Any, on_screen: bool) -> Any:
    """An apostrophe keeps a spreadsheet from reading text as a formula."""
    if isinstance(value, bytes):
        return value.hex()
    if not isinstance(value, str):
        return value
    risky = value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(_FORMULA_STARTS)
    text = f"'{value}" if risky else value
    return harmless(text) if on_screen else text


def screen_width() -> int:
    """In a pipe nothing needs cutting, unless $COLUMNS says so."""
    return shutil.get_terminal_size((sys.maxsize, 0)).columns


def column_widths(rows: Iterable[Sequence[str]], flexible: Sequence[int], room: int) -> list[int]:
    """Narrows the widest of the `flexible` columns until a line fits, or they are too thin."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for at in flexible:
        widths[at] = min(widths[at], room)
    while flexible and line_width(widths) > room:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= 12:
            break
        widths[widest] -= 1
    return widths


def line_width(widths: Sequence[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def line(cells: Sequence[str], widths: Sequence[int], left: Sequence[int]) -> str:
    """The columns in `left` are text, and the others numbers."""
    padded = []
    for at, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        padding = " " * (width - cell_len(cell))
        padded.append(cell + padding if at in left else padding + cell)
    return GAP.join(padded)


def shortened(text: str, width: int) -> str:
    """Names tend to differ at their ends, so the cut is in the middle."""
    kept = width
    short = text
    while cell_len(short) > width:
        kept -= 1
        short = f"{text[: kept - kept // 2]}…{text[len(text) - kept // 2 :]}"
    return short
