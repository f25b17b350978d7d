"""Which keys to try last, from their failures in any session of the log."""

from collections import Counter
from collections.abc import Collection

from turnlog.store.database import Database
from turnlog.store.queries.keys import key_failures

MINUTE = 60_000
RATE_LIMIT_STEPS = (MINUTE, 5 * MINUTE, 25 * MINUTE, 60 * MINUTE)
COOLDOWNS = {"rate_limit": RATE_LIMIT_STEPS, "auth": (60 * MINUTE,), "billing": (300 * MINUTE,)}
MEMORY = 300 * MINUTE


def cooling_keys(db: Database, keys: Collection[str], now: int) -> tuple[str, ...]:
    strikes: Counter[str] = Counter()
    until: dict[str, float] = {}
    # A failure in the future was logged by a wrong clock, and would cool its key for too long.
    for key, cause, ended, retry_after in key_failures(db, now - MEMORY, now + MINUTE):
        if key is not None and key in keys and (steps := COOLDOWNS.get(cause)):
            step = steps[min(strikes[key], len(steps) - 1)]
            until[key] = ended + max(step, (retry_after or 0) * 1000)
            strikes[key] += 1
    return tuple(key for key in keys if until.get(key, 0) > now)
