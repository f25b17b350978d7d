"""Which calls a report covers, read a page at a time and sorted into groups."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from turnlog.events.errors import InputError
from turnlog.projections import periods
from turnlog.projections.rollup import Origin, Owner, Place, Rollup
from turnlog.store import read
from turnlog.store.database import Database

PAGE = 4096
Key = tuple[str | None, ...]

# A fork that resumes an inherited run is no sub-agent, and a parent may be in another log.
_RUNS = """
SELECT s.name, r.run, r.tags, p.name, r.parent_run
FROM proj_runs r JOIN log_sessions s ON s.id = r.session
LEFT JOIN log_sessions p ON p.name = r.parent_session AND r.seq > s.forked_at
    AND r.parent_run IN (SELECT run FROM proj_runs)
WHERE r.tags <> '[]' OR p.name IS NOT NULL
UNION ALL
SELECT s.name, NULL, '[]', p.name, NULL
FROM proj_imports i JOIN log_sessions s ON s.id = i.session
JOIN log_sessions p ON p.name = i.parent_session"""


class Scope:
    def __init__(
        self,
        db: Database,
        session: str | None = None,
        tag: str | None = None,
        since: periods.Moment | None = None,
        until: periods.Moment | None = None,
        timezone: str | tzinfo | None = None,
    ) -> None:
        self._db, self._session, self._tag = db, session, tag
        self.zone = periods.zone_named(timezone)
        self.zone_name = "local" if self.zone is None else str(self.zone)
        self.start = -(2**62) if since is None else periods.milliseconds(since, "since", self.zone)
        self.end = 2**62 if until is None else periods.milliseconds(until, "until", self.zone)
        if self.start > self.end:
            raise InputError(f"--since {since} is later than --until {until}")
        if session is not None:
            read.get_session(db, session)
        self.narrowed = session is not None or tag is not None

    @cached_property
    def names(self) -> dict[int, str]:
        return dict(self._db.query("SELECT id, name FROM log_sessions ORDER BY id"))

    @cached_property
    def rollup(self) -> Rollup:
        origins: dict[Place, Origin] = {}
        for session, run, tags, parent, parent_run in self._db.query(_RUNS):
            above = None if parent is None else (parent, parent_run)
            origins[session, run] = Origin(tuple(msgspec.json.decode(tags)), above)
        return Rollup(origins, self._session, self._tag)

    def session_ids(self) -> list[int]:
        wanted = self.rollup.sessions() if self.narrowed else None
        return [key for key, name in self.names.items() if wanted is None or name in wanted]

    def groups(
        self, source: "Source", by: Sequence[str]
    ) -> Iterator[tuple[Key, Sequence[Sequence[Any]]]]:
        """Each group with the columns of some of its rows. A group comes many times."""
        stored = {name: source.labels[name] for name in by if name in source.labels}
        if any(name in periods.PERIODS for name in by):
            stored["slot"] = f"{source.time} / {periods.SLOT_MS}"
        if self.narrowed or any(name in Owner._fields for name in by):
            stored |= {"session": "session", "run": "run"}
        width = len(stored)
        key_of = self._keys(list(stored), by)
        for page in self._pages(source, [*stored.values(), *source.figures]):
            grouped = defaultdict(list)
            for row in page:
                grouped[key_of(row[:width])].append(row)
            for key, rows in grouped.items():
                if key is not None:
                    yield key, list(zip(*rows, strict=True))[width : -len(source.key)]

    def _keys(self, stored: list[str], by: Sequence[str]) -> Callable[[Any], Key | None]:
        day_of = lru_cache(2**16)(lambda slot: periods.day_of(slot, self.zone))
        dated = [(name, periods.PERIODS[name]) for name in by if name in periods.PERIODS]

        @lru_cache(2**12)
        def key_of(values: tuple[Any, ...]) -> Key | None:
            labels = dict(zip(stored, values, strict=True))
            if "session" in labels:
                owner = self.rollup.owner((self.names[labels["session"]], labels["run"]))
                if owner is None:
                    return None
                labels |= owner._asdict()
            for name, label in dated:
                labels[name] = label(day_of(labels["slot"]))
            return tuple([labels[name] for name in by])

        return key_of

    def _pages(self, source: "Source", columns: list[str]) -> Iterator[list[Any]]:
        key, size = ", ".join(source.key), len(source.key)
        sql = (
            f"SELECT {', '.join(columns)}, {key} FROM {source.table}"
            f" WHERE ({key}) > ({', '.join('?' * size)}) AND session <= ?"
            f" AND {source.time} >= ? AND {source.time} < ? ORDER BY {key} LIMIT {PAGE}"
        )
        spans = [(one, one) for one in self.session_ids()] if self.narrowed else [(0, 2**62)]
        for first, last in spans:
            after = (first, *[-1] * (size - 1))
            while page := self._db.query(sql, (*after, last, self.start, self.end)):
                yield page
                after = page[-1][-size:]


class Source(msgspec.Struct, frozen=True):
    """A table of calls, in SQL expressions."""

    noun: str
    table: str
    key: tuple[str, ...]
    time: str
    labels: dict[str, str]  # what it can be grouped by, besides periods and owners
    figures: tuple[str, ...]  # the columns of its tally


MODEL_CALLS = Source(
    "model calls",
    "proj_model_calls",
    ("session", "seq"),
    "started",
    {"model": "model", "provider": "provider", "purpose": "purpose"},
    (
        *("input", "output", "cache_read", "cache_write", "reasoning"),
        "CASE WHEN input IS NOT NULL THEN cost END",
        "status = 'failed'",
        "first_token_ms",
        "CASE WHEN status = 'responded' AND output > 0 AND ended - started > first_token_ms"
        " THEN CAST(output AS DOUBLE PRECISION) * 1000 / (ended - started - first_token_ms) END",
    ),
)
TOOL_CALLS = Source(
    "tool calls",
    "proj_tool_calls",
    ("session", "seq", "position"),
    # An imported call with no result has only the time of the reply that made it.
    "coalesce(started, ended, (SELECT time FROM log_events e"
    " WHERE e.session = proj_tool_calls.session AND e.seq = proj_tool_calls.seq))",
    {"tool": "name"},
    (
        "outcome",
        # A lost call ends when the next run closes it, which says nothing of its length.
        "CASE WHEN outcome <> 'unknown' AND ended >= started THEN ended - started END",
        "result_tokens",
    ),
)
