"""Which calls a report covers, read a page at a time and sorted into groups."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import cached_property, partial
from typing import Any

import msgspec

from turnlog.events.errors import InputError
from turnlog.projections.reports import periods
from turnlog.projections.reports.rollup import Origin, Owner, Place, Rollup
from turnlog.projections.reports.spend import Tally
from turnlog.store import read
from turnlog.store.database import Database
from turnlog.store.queries.usage import Source

PAGE = 128  # sessions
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

    def tallies(self, source: Source, by: Sequence[str]) -> tuple[dict[Key, Tally], Tally]:
        """Each group's, and the total. The database sums finer groups, which are merged here."""
        stored = {name: source.labels[name] for name in by if name in source.labels}
        if any(name in periods.PERIODS for name in by):
            stored["day"] = source.day(periods.offsets(self.zone))
        if self.narrowed or any(name in Owner._fields for name in by):
            stored |= {"session": "session", "run": "run"}
        sql = source.query(list(stored.values()), postgres="://" in self._db.name)
        empty = partial(Tally, len(source.sums), len(source.lists))
        tallies: dict[Key, Tally] = defaultdict(empty)
        total = empty()
        for first, last in self._spans():
            for row in self._db.query(sql, (first, last, self.start, self.end)):
                key = self._key(dict(zip(stored, row, strict=False)), by)
                if key is not None:
                    tallies[key].add(row[len(stored) :])
                    total.add(row[len(stored) :])
        return tallies, total

    def _spans(self) -> Iterator[tuple[int, int]]:
        """A few sessions at a time, since many small sorts are quicker than one large one."""
        ids, size = self.session_ids(), 1 if self.narrowed else PAGE
        for start in range(0, len(ids), size):
            yield ids[start], ids[start : start + size][-1]

    def _key(self, labels: dict[str, Any], by: Sequence[str]) -> Key | None:
        """None for calls that are out of scope."""
        if "session" in labels:
            owner = self.rollup.owner((self.names[labels["session"]], labels["run"]))
            if owner is None:
                return None
            labels |= owner._asdict()
        if "day" in labels:
            labels |= periods.labels(labels["day"])
        return tuple(labels[name] for name in by)
