"""Reads the figures of an error reply: how long to wait, what fits and what is offered."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from turnlog.core.models.errors.reply import Reply

_COUNT = r"(?<![\d.])(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?!\d)"

# `#` is the figure. The first pattern that matches gives it.
# MiniMax ends its messages with the code "(2013)".
_WINDOW = (
    r"\d \+ \d+ > #",
    r"> # maximum",
    r"# maximum context length",
    r"(?:context[ _](?:length|size|window|limit)|n_ctx|max_(?:prompt_tokens|model_len|seq_len)"
    r"|max(?:imum)?(?: allowed)? (?:prompt|input|model|sequence) length)"
    r"(?: is| of| for this model is)?(?: only)?[ :=(]+#(?!\d*k\b|\)? (?:exceeds|is ))",
    r"(?:limit(?! \(2013\))|allowed|maximum|max)(?: length| token size| tokens)?(?: is| of)?"
    r"[ :=(]+#(?! ?[km]b?\b| bytes| char|\.\d)",
    r"range of input length should be \[\d+, ?#",
    r"(?:must be <=|must have less than|cannot exceed|max size:|supports up to) #",
)
_PROMPT = (
    r"# \+ \d+ > \d",
    r"# (?:tokens )?(?:in the messages|in your prompt|from the input|input tokens|inputs tokens)",
    r"# tokens > \d",
    r"(?:resulted in|contains|current length is|requested:|given:|received"
    r"|prompt (?:was|has)|too long:) #",
    r"(?:request|input|prompt)(?: token count| length| tokens)?(?: of| is|:)? \(?#",
    r"you requested (?:about )?# tokens(?! \()",
    r"(?:keep the first|number of tokens \(|n_keep:) ?#",
)

_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = (
    r"(\d{1,9}(?:\.\d{1,12})?) ?(?=(ms|mil|[smhd]))"
    r"(?:ms|(?:millisecond|second|sec|minute|min|hour|hr|day)s?|[smhd])(?![a-z])"
)
_WAIT = r"(?:again|retry|retrying|wait|resets?)(?: in| after| for)?(?: about)?[: ~]+"
_LONG_QUOTA = r"per[ _-]?(?:day|week|month)|daily|weekly|monthly|\b[tr]pd\b|86400s"
_SMALLEST_WINDOW = 100  # anything less is some other figure, such as an error code
_SHORT_WAIT = 120  # seconds
_LEVELS = r"\b(?:none|minimal|low|medium|high|xhigh|max)\b"


def sizes(reply: Reply) -> tuple[int | None, int | None]:
    """The window and the size of the prompt, without the room asked for the answer."""
    if reply.says(r"\bbytes\b|characters|string too long|maxlength"):
        return None, None  # not counted in tokens
    window = _first(reply.fields.get("n_ctx", ""), "^#$") or _first(reply.wording, *_WINDOW)
    parts = re.findall(
        r"\b(\d{1,12}) (?:of \w+ input|in the (?:messages|functions))", reply.wording
    )
    prompt = _first(reply.fields.get("n_prompt_tokens", ""), "^#$") or sum(map(int, parts))
    prompt = prompt or _first(reply.wording, *_PROMPT) or 0
    return (window if window and window >= _SMALLEST_WINDOW else None), prompt or None


def retry_after(reply: Reply, headers: Mapping[str, str]) -> float | None:
    return next((wait for wait in _waits(reply, headers) if wait is not None), None)


def outlasts_waiting(reply: Reply, wait: float | None) -> bool:
    """Whether a rate limit would refuse this request again after any reasonable wait."""
    limit = _first(reply.wording, r"\blimit:? #")
    requested = _first(reply.wording, r"\brequested:? ~?#")
    if limit == 0 or (limit and requested and requested > limit):
        return True
    if re.search(_LONG_QUOTA, reply.fields.get("quotaid", "")):
        return True  # Google names a short delay even when the day's quota is spent
    if wait is not None and wait <= _SHORT_WAIT:
        return False  # a rolling day frees room all the time
    return reply.says(_LONG_QUOTA, "request too large")


def offered_levels(reply: Reply) -> tuple[str, ...]:
    offer = re.search(
        r"(?:(?<!un)supported (?:values|levels|types)|\bvalid (?:values|levels|options)|one of"
        r"|expected|(?:should|must) be|allowed(?: values|:)|please use|only supports?)(.*?)"
        r"(?:\. |\b(?:got|but|found|not)\b|\binput|received|$)",
        reply.wording,
    )
    return tuple(dict.fromkeys(re.findall(_LEVELS, offer[1]))) if offer else ()


def _first(text: str, *patterns: str) -> int | None:
    for pattern in patterns:
        if found := re.search(pattern.replace("#", _COUNT), text):
            return int(found[1].replace(",", ""))
    return None


def _waits(reply: Reply, headers: Mapping[str, str]) -> Iterator[float | None]:
    yield _seconds(headers.get("retry-after-ms", "") + "ms")
    yield _seconds(headers.get("retry-after", "") + "s")
    if until := _date(headers.get("retry-after", "")):
        # The server's own clock, if it gives it, is right even when ours is not.
        now = _date(headers.get("date", "")) or datetime.now(UTC)
        yield max(0.0, (until - now).total_seconds())
    yield _seconds(reply.fields.get("retrydelay", ""))
    for key in ("retry_after", "retry_after_seconds", "resets_in_seconds", "reset_seconds"):
        yield _seconds(reply.fields.get(key, "") + "s")
    for lead in re.finditer(_WAIT, reply.wording):
        yield _seconds(reply.wording[lead.end() :])


def _seconds(text: str) -> float | None:
    """The duration that the text begins with, such as `1m23.45s` or `2 hours 5 minutes`."""
    found = re.match(rf"\s*(?:{_DURATION}[, ]*)+", text[:100])
    if not found:
        return None
    parts = re.findall(_DURATION, found[0])
    return round(sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts), 6)


def _date(text: str) -> datetime | None:
    if not text:
        return None
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(text[:100])
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)
