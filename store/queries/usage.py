"""The SQL that sums model calls and tool calls, in the order that their rows are made from."""

from collections.abc import Sequence
from typing import NamedTuple

from turnlog.projections.reports.periods import DAY
from turnlog.projections.reports.spend import COST_UNITS, TOOL_ERRORS


class Source(NamedTuple):
    noun: str
    table: str
    time: str
    labels: dict[str, str]  # what it can be grouped by, besides periods and owners
    sums: tuple[str, ...]
    lists: tuple[str, ...]  # whole numbers whose median is wanted

    def day(self, offsets: Sequence[tuple[int, int]]) -> str:
        """The number of a call's day, in a zone with these offsets. SQLite knows no zones."""

        def search(part: Sequence[tuple[int, int]]) -> str:
            if len(part) == 1:
                return str(part[0][1] * 1000)
            half = len(part) // 2
            earlier, later = search(part[:half]), search(part[half:])
            return f"CASE WHEN {self.time} < {part[half][0] * 1000} THEN {earlier} ELSE {later} END"

        return f"({self.time} + {search(offsets)}) / {DAY * 1000}"

    def query(self, labels: Sequence[str], *, postgres: bool) -> str:
        """Its parameters are the first and last session, then the start and end of the time."""
        join = "string_agg(CAST({} AS TEXT), ',')" if postgres else "group_concat({})"
        columns = ", ".join([*labels, *self.sums, *map(join.format, self.lists)])
        grouping = ", ".join(str(place) for place in range(1, len(labels) + 1))
        return (
            f"SELECT {columns} FROM {self.table} WHERE session BETWEEN ? AND ?"
            f" AND {self.time} >= ? AND {self.time} < ?"
            + (f" GROUP BY {grouping}" if labels else "")
        )


_COST = f"sum(round(cost * {COST_UNITS}))"
_FAILED = "FILTER (WHERE status = 'failed' AND input IS NOT NULL)"
_REPORTED = "FILTER (WHERE input IS NOT NULL)"
_WRITING = "(ended - started - first_token_ms)"
MODEL_CALLS = Source(
    "model calls",
    "proj_model_calls",
    "started",
    {"model": "model", "provider": "provider", "purpose": "purpose"},
    (
        *("sum(input)", "sum(output)", "sum(cache_read)", "sum(cache_write)", "sum(reasoning)"),
        *("count(*)", "count(input)", f"count(cost) {_REPORTED}", f"{_COST} {_REPORTED}"),
        "count(*) FILTER (WHERE status = 'failed')",
        *(f"count(cost) {_FAILED}", f"{_COST} {_FAILED}"),
    ),
    (
        "first_token_ms",
        # Tenths of a token a second, rounded.
        f"CASE WHEN status = 'responded' AND output > 0 AND {_WRITING} > 0"
        f" THEN (output * 20000 / {_WRITING} + 1) / 2 END",
    ),
)

# A lost call ends when the next run closes it, which says nothing of its length.
_LENGTH = "CASE WHEN outcome <> 'unknown' AND ended >= started THEN ended - started END"
TOOL_CALLS = Source(
    "tool calls",
    # An imported call with no result has only the time of the reply that made it.
    "(SELECT t.*, coalesce(started, ended, e.time) AS began FROM proj_tool_calls t"
    " LEFT JOIN log_events e ON e.session = t.session AND e.seq = t.seq) AS calls",
    "began",
    {"tool": "name"},
    (
        "count(*)",
        f"count(*) FILTER (WHERE outcome IN {TOOL_ERRORS})",
        "count(*) FILTER (WHERE outcome IN ('denied', 'skipped'))",
        "count(*) FILTER (WHERE outcome = 'unknown' OR outcome IS NULL)",
        *("sum(result_tokens)", f"sum({_LENGTH})"),
    ),
    (_LENGTH,),
)
