"""Times, counts, ids and errors, as all the formats have them."""

import re
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Annotated, Any

import msgspec

from turnlog.core.models.errors.classify import classify
from turnlog.events import Cause, Tokens

Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)] | None
Moment = str | float | None

_LAST_TIME = 253_370_764_800_000  # the year 9999
_FIRST_MILLISECONDS = 10**11  # a smaller number is seconds
_STATUS = re.compile(r"(?:API Error: )?([45]\d\d)\b:? ?")


def milliseconds(moment: str | float) -> int:
    """A time with no zone is UTC."""
    if isinstance(moment, str):
        try:
            parsed = datetime.fromisoformat(moment.strip())
        except ValueError:
            raise ValueError(f"the timestamp {moment[:40]!r} is not ISO 8601") from None
        time = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp() * 1000
    else:
        time = moment * 1000 if moment < _FIRST_MILLISECONDS else moment
    if not 0 <= time < _LAST_TIME:
        raise ValueError(f"the timestamp {moment!r} is out of range")
    return round(time)


def digest(identity: str) -> str:
    return blake2b(identity.encode(), digest_size=10).hexdigest()


def total(usage: Tokens | None) -> int:
    return usage.prompt + usage.output if usage else -1


def reported(usage: Tokens) -> Tokens | None:
    """No real call takes no tokens: zeros stand where a provider reported nothing."""
    return usage if total(usage) else None


def as_json(value: Any) -> str:
    return msgspec.json.encode({} if value is None else value).decode()


def failure(error: str, status: int | None = None) -> tuple[Cause, str]:
    """The cause and the message of an error, which may open with its HTTP status."""
    if opening := _STATUS.match(error):
        status, error = int(opening[1]), error[opening.end() :]
    failed = classify(status, error)
    return failed.cause, failed.message
