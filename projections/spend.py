"""Usage reports, and the tallies that add calls up into them, a column at a time."""

from array import array
from collections.abc import Sequence
from itertools import compress
from math import fsum
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from turnlog.projections.usage import Usage

TOOL_ERRORS = ("error", "invalid", "timeout")


class Group(Struct, kw_only=True):
    """What a row's calls share. Only the names that it was grouped by are set."""

    day: str | UnsetType = UNSET
    week: str | UnsetType = UNSET
    month: str | UnsetType = UNSET
    model: str | UnsetType = UNSET
    provider: str | UnsetType | None = UNSET
    session: str | UnsetType = UNSET
    run: str | UnsetType | None = UNSET
    tag: str | UnsetType | None = UNSET  # all of the run's tags, so that rows add up
    purpose: str | UnsetType = UNSET
    tool: str | UnsetType = UNSET


class UsageRow(Group, kw_only=True):
    input: int
    output: int
    cache_read: int
    cache_write: int
    reasoning: int
    cost: float | None
    calls: int
    unreported_calls: int
    unpriced_calls: int
    cache_hit_rate: float | None  # the share of prompt tokens that were read from the cache
    failed_calls: int
    failed_cost: float | None  # a part of cost; None if no failed call has one
    failed_calls_without_cost: int
    first_token_ms_median: float | None
    first_token_ms_p95: float | None
    tokens_per_second_median: float | None
    tokens_per_second_p95: float | None

    def usage(self) -> Usage:
        return Usage(*(getattr(self, name) for name in Usage.__struct_fields__))


class UsageReport(Struct):
    total: Usage
    rows: list[UsageRow]
    overall: UsageRow  # the total again, with the figures that rows have
    by: tuple[str, ...]
    timezone: str


class ToolRow(Group, kw_only=True):
    calls: int
    errors: int  # failed, or had invalid arguments
    not_run: int  # denied or skipped
    unknown: int  # still running, or cut off so that its effect is not known
    time_ms: int | None
    time_ms_median: float | None
    time_ms_p95: float | None
    result_tokens: int  # estimated


class ToolReport(Struct):
    total: ToolRow
    rows: list[ToolRow]
    by: tuple[str, ...]
    timezone: str


class CallTally:
    """Its columns: five token counts, cost, whether it failed, first token, tokens a second."""

    def __init__(self) -> None:
        self.calls = self.unreported = self.failed = 0
        self.tokens = [0] * 5
        # Costs are kept and summed exactly, so that their order cannot change a total.
        self.costs, self.failed_costs = array("d"), array("d")
        self.waits, self.speeds = array("d"), array("d")

    def add(self, columns: Sequence[Sequence[Any]]) -> None:
        *tokens, costs, failed, waits, speeds = columns
        self.calls += len(costs)
        self.unreported += tokens[0].count(None)
        for at, column in enumerate(tokens):
            self.tokens[at] += sum(filter(None, column))
        self.costs.fromlist(_known(costs))
        self.waits.fromlist(_known(waits))
        self.speeds.fromlist(_known(speeds))
        if failed_costs := list(compress(costs, failed)):
            self.failed += len(failed_costs)
            self.failed_costs.fromlist(_known(failed_costs))

    def absorb(self, other: "CallTally") -> None:
        self.calls += other.calls
        self.unreported += other.unreported
        self.failed += other.failed
        self.tokens = [a + b for a, b in zip(self.tokens, other.tokens, strict=True)]
        self.costs += other.costs
        self.failed_costs += other.failed_costs
        self.waits += other.waits
        self.speeds += other.speeds

    def row(self, group: dict[str, Any]) -> UsageRow:
        uncached, output, cache_read, cache_write, reasoning = self.tokens
        prompt = uncached + cache_read + cache_write
        wait, speed = _median_and_p95(self.waits), _median_and_p95(self.speeds)
        return UsageRow(
            **group,
            input=uncached,
            output=output,
            cache_read=cache_read,
            cache_write=cache_write,
            reasoning=reasoning,
            cost=total_cost(self.costs),
            calls=self.calls,
            unreported_calls=self.unreported,
            unpriced_calls=self.calls - self.unreported - len(self.costs),
            cache_hit_rate=round(cache_read / prompt, 6) if prompt else None,
            failed_calls=self.failed,
            failed_cost=total_cost(self.failed_costs) if self.failed else 0.0,
            failed_calls_without_cost=self.failed - len(self.failed_costs),
            first_token_ms_median=wait[0],
            first_token_ms_p95=wait[1],
            tokens_per_second_median=speed[0],
            tokens_per_second_p95=speed[1],
        )


class ToolTally:
    """Its columns: outcome, milliseconds and result tokens."""

    def __init__(self) -> None:
        self.calls = self.errors = self.not_run = self.unknown = self.result_tokens = 0
        self.times = array("d")

    def add(self, columns: Sequence[Sequence[Any]]) -> None:
        outcomes, times, result_tokens = columns
        self.calls += len(outcomes)
        self.errors += sum(map(outcomes.count, TOOL_ERRORS))
        self.not_run += sum(map(outcomes.count, ("denied", "skipped")))
        self.unknown += sum(map(outcomes.count, ("unknown", None)))
        self.result_tokens += sum(filter(None, result_tokens))
        self.times.fromlist(_known(times))

    def absorb(self, other: "ToolTally") -> None:
        self.calls += other.calls
        self.errors += other.errors
        self.not_run += other.not_run
        self.unknown += other.unknown
        self.result_tokens += other.result_tokens
        self.times += other.times

    def row(self, group: dict[str, Any]) -> ToolRow:
        median, p95 = _median_and_p95(self.times)
        return ToolRow(
            **group,
            calls=self.calls,
            errors=self.errors,
            not_run=self.not_run,
            unknown=self.unknown,
            time_ms=round(sum(self.times)) if self.times else None,
            time_ms_median=median,
            time_ms_p95=p95,
            result_tokens=self.result_tokens,
        )


def total_cost(costs: Sequence[float]) -> float | None:
    return round(fsum(costs), 12) if costs else None


def _known(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _median_and_p95(values: Sequence[float]) -> tuple[float | None, float | None]:
    """The p95 is by nearest rank, so it is a value that was seen."""
    if not values:
        return None, None
    ordered, count = sorted(values), len(values)
    median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    return round(median, 1), round(ordered[-(-count * 95 // 100) - 1], 1)
