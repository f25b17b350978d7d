"""Time zones, calendar periods, and dates and ages as users type them.

A zone of None is the local one.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Literal

from turnlog.events.errors import InputError

Moment = str | date | datetime
Bound = Literal["since", "until"]

DAY = 86_400  # seconds
PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day.year}-{day.month:02}",
}

_OFFSET = re.compile(r"(?:utc|gmt)?\s*([+-])(0?\d|1[0-4])(?::?(00|15|30|45))?")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_EXAMPLES = "write it like 2026-03-31, '2026-03-31 14:00', 2026-03, yesterday or 7d"
_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
        31_536_000: "y year years",
    }.items()
    for name in names.split()
}
_AGE_PART = r"([0-9]{1,15}(?:\.[0-9]+)?)\s*([A-Za-z]+)\s*"


def zone_named(name: str | tzinfo | None) -> tzinfo | None:
    if not isinstance(name, str):
        return name
    wanted = name.strip().lower()
    if wanted == "local":
        return None
    if wanted in ("utc", "z"):
        return UTC
    if offset := _OFFSET.fullmatch(wanted):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        for known in zoneinfo.available_timezones():
            if known.lower() == wanted.replace(" ", "_"):
                return zoneinfo.ZoneInfo(known)
    raise InputError(f"unknown time zone {name!r}; name one like Europe/Berlin, UTC or +05:30")


def offsets(zone: tzinfo | None) -> list[tuple[int, int]]:
    """Each of the zone's offsets from 1970 to 2100, after the time when it begins, in seconds."""

    def offset(second: int) -> int:
        clock = datetime.fromtimestamp(second, zone).replace(tzinfo=UTC)
        return round(clock.timestamp()) - second

    found, step = [(0, offset(0))], 6 * DAY  # no zone changes its clocks twice in a step
    for end in range(step, 130 * 366 * DAY, step):
        if (new := offset(end)) != found[-1][1]:
            seconds = range(end - step, end + 1)
            at = bisect_left(seconds, True, key=lambda second: offset(second) != found[-1][1])
            found.append((seconds[at], new))
    return found


def labels(day: int) -> dict[str, str]:
    """The periods of the day with this number, from 1970."""
    named = date(1970, 1, 1) + timedelta(days=day)
    return {name: label(named) for name, label in PERIODS.items()}


def milliseconds(moment: Moment, bound: Bound, zone: tzinfo | None) -> int:
    """Unix time. A whole day, week or month is included: `until` gives the instant after it."""
    try:
        if isinstance(moment, str):
            first, last = _read(" ".join(moment.split()), zone)
        else:
            first = last = moment
        edge = first if bound == "since" else last
        if not isinstance(edge, datetime):
            edge = datetime.combine(edge + timedelta(days=bound == "until"), time())
        return round(edge.replace(tzinfo=edge.tzinfo or zone).timestamp() * 1000)
    except InputError as error:
        raise InputError(f"--{bound} {error}") from None
    except (ValueError, OverflowError):
        raise InputError(f"--{bound} {str(moment)[:60]!r} is not a date; {_EXAMPLES}") from None


def seconds_of(age: str | timedelta) -> float:
    """The length of an age such as 30d, 0s, 1h30m or 2 weeks."""
    if isinstance(age, timedelta):
        if age < timedelta():
            raise InputError("an age cannot be negative")
        return age.total_seconds()
    text = str(age).strip()
    if text == "0":
        return 0
    if not _is_age(text):
        raise InputError(
            f"cannot read the age {text[:40]!r}; give a number and s, m, h, d, w or y, as in 30d"
        )
    parts = re.findall(_AGE_PART, text)
    if any(unit == "M" for _, unit in parts):
        raise InputError(f"the age {text[:40]!r} could be minutes or months; use m or d")
    return sum(float(number) * _UNITS[unit.lower()] for number, unit in parts)


def _is_age(text: str) -> bool:
    parts = re.findall(_AGE_PART, text) if re.fullmatch(f"(?:{_AGE_PART})+", text) else []
    return bool(parts) and all(unit.lower() in _UNITS for _, unit in parts)


def _read(text: str, zone: tzinfo | None) -> tuple[date, date]:
    """The first and last day that the text covers, or twice the instant that it names."""
    words, now = text.lower(), datetime.now(UTC)
    if words == "now":
        return now, now
    if words in _DAYS_AGO:
        day = now.astimezone(zone).date() - timedelta(days=_DAYS_AGO[words])
        return day, day
    if _is_age(age := text[: len(words.removesuffix(" ago"))]):
        then = now - timedelta(seconds=seconds_of(age))
        return then, then
    if re.fullmatch(r"\d{4}-?w\d\d", words):
        monday = date.fromisoformat(words.upper())
        return monday, monday + timedelta(days=6)
    if re.search(r"\d", text) and not re.search(r"\d{4}", text):
        raise InputError(f"{text[:60]!r} has no four-digit year; {_EXAMPLES}")
    first, last = _calendar(text, day_first=False)
    if not re.match(r"\d{4}", text) and (other := _calendar(text, day_first=True)[0]) != first:
        readings = f"{first:%Y-%m-%d} or {other:%Y-%m-%d}"
        raise InputError(f"{text!r} could be {readings}; write the year first, as there")
    return first, last


def _calendar(text: str, *, day_first: bool) -> tuple[date, date]:
    from dateutil.parser import parse

    # The parser would read UTC+2 as POSIX does: two hours behind.
    text = re.sub(r"(?i)(?:utc|gmt)(?=[+-])", "", text).upper()
    # What the text leaves out comes from the default, so two defaults show what it covers.
    first, last = (
        parse(text, default=default, dayfirst=day_first, tzinfos=_stated_zone)
        for default in (datetime(2001, 1, 1), datetime(2002, 12, 31, 23))
    )
    if first.year != last.year or first.year < 1970:
        raise ValueError
    return (first, first) if first == last else (first.date(), last.date())


def _stated_zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name:
        raise InputError(f"cannot tell which zone {name} is; give an offset, or --timezone")
    return None
