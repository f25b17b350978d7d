"""A table whose rows end in bars, and the figures in its cells."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import click

from turnlog.cli.text import tabular
from turnlog.cli.text.plain import one_line

UNKNOWN = "?"
PAGE_WIDTH = 80
SHORTEST_BAR, LONGEST_BAR = 6, 30
_EIGHTHS = " ▏▎▍▌▋▊▉"


class Line(NamedTuple):
    labels: Sequence[str]
    figures: Sequence[str]
    size: float | None = None  # of its bar


def show_chart(header: Line, lines: Sequence[Line], total: Sequence[str]) -> None:
    texts = range(len(header.labels))
    footer = Line(["total", *[""] * (len(texts) - 1)], total)
    cells = [[*map(one_line, line.labels), *line.figures] for line in (header, *lines, footer)]
    room = tabular.screen_width()
    # A session's name is for typing, so it comes before the bar.
    kept = 0 if "session" in header.labels else len(tabular.GAP) + SHORTEST_BAR
    widths = tabular.column_widths(cells, texts, room - kept)
    used = tabular.line_width(widths) + len(tabular.GAP)
    span = min(max(PAGE_WIDTH - used, 2 * SHORTEST_BAR), room - used, LONGEST_BAR)
    largest = max(line.size or 0 for line in lines)

    click.secho(tabular.line(cells[0], widths, texts), bold=True)
    above: Sequence[str] = ()
    for line, row in zip(lines, cells[1:-1], strict=True):
        for at in texts:
            repeated = line.labels[: at + 1] == above[: at + 1]
            row[at] = "" if repeated else tabular.shortened(row[at], widths[at])
        above = line.labels
        bar = _bar((line.size or 0) / largest, span) if largest and span > 0 else ""
        ending = tabular.GAP + click.style(bar, fg="cyan") if bar else ""
        click.echo((tabular.line(row, widths, texts) + ending).rstrip())
    if len(lines) > 1:
        click.secho("─" * tabular.line_width(widths), dim=True)
        click.secho(tabular.line(cells[-1], widths, texts).rstrip(), bold=True)


def _bar(share: float, span: int) -> str:
    if share <= 0:
        return ""
    whole, part = divmod(max(round(share * span * 8), 1), 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def show_facts(facts: Iterable[tuple[str, str]]) -> None:
    for label, text in facts:
        first, *rest = wrapped(text, 9)
        click.echo("\n".join([click.style(label.ljust(9), bold=True) + first.lstrip(), *rest]))


def show_hint(text: str) -> None:
    click.secho("\n".join(["", *wrapped(text, 0)]), dim=True)


def wrapped(text: str, indent: int) -> list[str]:
    width, margin = max(min(tabular.screen_width(), PAGE_WIDTH), 40), " " * indent
    return textwrap.wrap(
        one_line(text),
        width,
        initial_indent=margin,
        subsequent_indent=margin,
        break_on_hyphens=False,
    )


def short_models(models: Iterable[str]) -> dict[str, str]:
    """Without their providers and dates, where that still tells them apart."""
    ends = {model: re.sub(r".*/|-\d{8}$", "", model) for model in models}
    shared = Counter(ends.values())
    return {model: end if end and shared[end] == 1 else model for model, end in ends.items()}


def compact(number: float) -> str:
    """Three digits and a letter: 950, 9.50k, 95.0M."""
    if number < 1000:
        return f"{number:.0f}"
    for letter in "kMBT":
        number /= 1000
        if number < 999.5 or letter == "T":
            break
    return f"{number:.{2 if number < 9.995 else 1 if number < 99.95 else 0}f}{letter}"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def money_column(costs: Iterable[float | None]) -> Callable[[float | None], str]:
    """Gives all of a column's costs the same decimals, so that their points line up."""
    decimals = 2 if any(cost and cost >= 1 for cost in costs) else 4
    least = 10**-decimals

    def money(cost: float | None) -> str:
        if cost is None:
            return UNKNOWN
        return f"<${least:.{decimals}f}" if 0 < cost < least / 2 else f"${cost:,.{decimals}f}"

    return money
