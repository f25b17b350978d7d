"""Searches for the number of W6's sessions that one process holds."""

from lineup import Contender
from measure import Bench
from script import PACE
from workloads import WORKLOADS

MAX_DELAY = 0.1  # a load is held while 99% of its deltas arrive within this many seconds
MIN_PACE = 0.95 * PACE  # below this the server, not the contender, is the limit
FEWEST, MOST = 6, 3200
PRECISION = 1.2


def search(bench: Bench, contender: Contender) -> dict:
    """Doubles or halves the load until it has a held and an unheld one, then bisects."""
    held, too_many, probes = 0, None, {}
    sessions = WORKLOADS["W6"].sessions
    while FEWEST <= sessions <= MOST:
        probe = probes[sessions] = bench.sample(
            contender, WORKLOADS["W6"]._replace(sessions=sessions)
        )
        if probe["p99"] <= MAX_DELAY and probe["server_pace"] >= MIN_PACE:
            held = sessions
        else:
            too_many = sessions
        if too_many and too_many <= held * PRECISION:
            break
        sessions = (held + too_many) // 2 if too_many else 2 * held
    at_least = too_many is None or probes[too_many]["server_pace"] < MIN_PACE
    return {"sessions": held, "at_least": at_least, "probes": probes}
