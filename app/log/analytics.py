"""Usage and SQL."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from turnlog.events.errors import InputError
from turnlog.log.base import Base
from turnlog.projections.reports.periods import PERIODS, Moment
from turnlog.projections.reports.rollup import Owner
from turnlog.projections.reports.spend import (
    ToolReport,
    ToolRow,
    UsageReport,
    UsageRow,
    tool_row,
    usage_row,
)
from turnlog.store.queries.scope import Scope
from turnlog.store.queries.usage import MODEL_CALLS, TOOL_CALLS, Source

if TYPE_CHECKING:
    from turnlog.projections.reports.cache.misses import CacheReport

Row = TypeVar("Row", UsageRow, ToolRow)


class Filters(TypedDict, total=False):
    session: str | None  # with its sub-agents
    tag: str | None
    since: Moment | None
    until: Moment | None  # a date includes its day
    timezone: str | tzinfo | None  # for days, and for times that name no zone; None: the local one


class Analytics(Base):
    def usage(self, by: str | Sequence[str] = (), **filters: Unpack[Filters]) -> UsageReport:
        """Tokens, cost and speed, by day, week, month, model, provider, session, run, tag, purpose.

        Rows come in order of time if they have one, and otherwise the most costly first.
        """
        names = grouping(by)
        rows, total, zone = self._rows(MODEL_CALLS, usage_row, names, filters)
        _sort(rows, names, lambda row: (row.cost or 0, row.input + row.output))
        return UsageReport(total.usage(), rows, total, names, zone)

    def tool_usage(self, by: str | Sequence[str] = (), **filters: Unpack[Filters]) -> ToolReport:
        """Each tool's calls, errors, time and result tokens, also by period, session, run, tag."""
        names = tuple(dict.fromkeys((*grouping(by), "tool")))
        rows, total, zone = self._rows(TOOL_CALLS, tool_row, names, filters)
        _sort(rows, names, lambda row: (row.result_tokens, row.calls))
        return ToolReport(total, rows, names, zone)

    def cache_misses(self, **filters: Unpack[Filters]) -> CacheReport:
        """The calls that paid again for tokens which the cache could have held, and why."""
        from turnlog.store.queries.cache import report

        with self._db.snapshot():
            return report(self._db, Scope(self._db, **filters))

    def sql(self, query: str) -> list[dict[str, Any]]:
        """The rows of one statement that only reads. docs/sql.md describes the views."""
        columns, rows = self.sql_rows(query)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def sql_rows(self, query: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """`sql` for a large result: the names of the columns, and the rows as they are read."""
        columns, rows = self._db.user_query(query.removeprefix("\ufeff"))
        return _distinct(columns), (tuple(map(_plain, row)) for row in rows)

    def _rows(
        self, source: Source, make: Callable[..., Row], names: tuple[str, ...], filters: Filters
    ) -> tuple[list[Row], Row, str]:
        known = [*PERIODS, *source.labels, *Owner._fields]
        for name in names:
            if name not in known:
                raise InputError(
                    f"cannot group {source.noun} by {name!r}; use {', '.join(known)}"
                    + ("; or tool, for tool calls" if source is MODEL_CALLS else "")
                )
        with self._db.snapshot():
            scope = Scope(self._db, **filters)
            tallies, total = scope.tallies(source, names)
        rows = [make(tally, dict(zip(names, key, strict=True))) for key, tally in tallies.items()]
        return [row for row in rows if row.calls], make(total, {}), scope.zone_name


def grouping(by: str | Sequence[str] | None) -> tuple[str, ...]:
    """Names apart or joined by commas, in any letter case, singular or plural."""
    text = by if isinstance(by, str) else ",".join(by or ())
    names = text.lower().replace(",", " ").split()
    return tuple(dict.fromkeys(name.removesuffix("s") for name in names))


def _sort(rows: list[Any], names: Sequence[str], size: Callable[[Any], Any]) -> None:
    rows.sort(key=lambda row: [getattr(row, name) or "" for name in names])
    rows.sort(key=size, reverse=True)
    if any(name in PERIODS for name in names):
        # With `model,day` each model's days stay together.
        ordering = names[: max(at for at, name in enumerate(names) if name in PERIODS) + 1]
        rows.sort(key=lambda row: [getattr(row, name) or "" for name in ordering])


def _distinct(columns: list[str]) -> list[str]:
    """A join can give two columns one name, and a dict would lose the first."""
    names: list[str] = []
    for column in columns:
        name, count = column, 1
        while name in names:
            count += 1
            name = f"{column}_{count}"
        names.append(name)
    return names


def _plain(value: Any) -> Any:
    """PostgreSQL's sums are Decimals, where SQLite's are plain numbers."""
    if type(value) is not Decimal:
        return value
    return int(value) if value.as_tuple().exponent == 0 else float(value)
