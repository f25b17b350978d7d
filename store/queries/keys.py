"""How the API keys have fared, in all sessions of the log."""

from typing import NamedTuple

from turnlog.store.database import Database

_FAILURES = """SELECT key_name, cause, ended, retry_after FROM proj_model_calls
WHERE cause IS NOT NULL AND ended > ? AND ended < ? ORDER BY ended"""


class KeyFailure(NamedTuple):
    key: str | None  # its name, never its value
    cause: str
    ended: int
    retry_after: float | None  # seconds


def key_failures(db: Database, after: int, before: int) -> list[KeyFailure]:
    """The calls that failed between two times, oldest first."""
    return [KeyFailure(*row) for row in db.query(_FAILURES, (after, before))]
