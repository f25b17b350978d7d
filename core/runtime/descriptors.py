"""Shares out the process's open files, so that a backlog waits and does not fail."""

import resource
import sys

PER_RUN = 2  # its session's lock, and its connection to the provider
FIXED = 48  # the database, the event loop, and files that are open for a moment
_KEPT_FROM_RUNS = 200


def runs_that_fit(wanted: int) -> int:
    limit = _limit()
    return max(min(wanted, (limit - min(limit // 2, _KEPT_FROM_RUNS)) // PER_RUN), 1)


def clients_that_fit(runs: int) -> int:
    """How many connections a server can hold beside so many runs."""
    return max(_limit() - FIXED - PER_RUN * runs, 8)


def _limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
