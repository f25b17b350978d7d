"""Finds the cache misses in a scope, a session at a time."""

from collections import defaultdict
from math import fsum

from turnlog.core.models.catalog import describe
from turnlog.events import Rates, Tokens
from turnlog.projections.reports.cache import misses as cache
from turnlog.store import read
from turnlog.store.database import Database
from turnlog.store.queries.scope import Scope

_ACTIVE = "SELECT DISTINCT session FROM proj_model_calls WHERE started >= ? AND started < ?"
_CACHING = "SELECT DISTINCT model FROM proj_model_calls WHERE cache_read > 0 OR cache_write > 0"


def report(db: Database, scope: Scope) -> cache.CacheReport:
    active = {row[0] for row in db.query(_ACTIVE, (scope.start, scope.end))}
    wanted = active.intersection(scope.session_ids())
    caching = {row[0] for row in db.query(_CACHING)}
    misses = []
    for session in read.all_sessions(db):
        if session.id not in wanted:
            continue
        calls = cache.calls_of(read.records(db, session, deltas=False))
        for call, miss in cache.misses(session.name, calls, _listed_rates, caching.__contains__):
            owned = miss.seq > session.forked_at and scope.start <= call.time < scope.end
            if owned and (not scope.narrowed or scope.rollup.owner((session.name, miss.run))):
                misses.append(miss)
    misses.sort(key=lambda miss: miss.time)
    by_cause = defaultdict(list)
    for miss in misses:
        by_cause[miss.cause].append(miss)
    causes = [cache.CauseRow(cause, len(some), *_sums(some)) for cause, some in by_cause.items()]
    causes.sort(key=lambda row: (row.extra_cost or 0, row.missed_tokens), reverse=True)
    return cache.CacheReport(misses, causes, *_sums(misses))


def _sums(misses: list[cache.CacheMiss]) -> tuple[int, float | None, int]:
    costs = [miss.extra_cost for miss in misses if miss.extra_cost is not None]
    tokens = sum(miss.missed_tokens for miss in misses)
    return tokens, round(fsum(costs), 12) if costs or not misses else None, len(misses) - len(costs)


def _listed_rates(model: str, used: Tokens) -> Rates | None:
    """For an imported call whose cost was recorded without its rates."""
    priced = describe(model).price(used)
    return priced[1] if priced else None
