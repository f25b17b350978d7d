"""An age as people type it: 30d, 0s, 1h30m, 2 weeks."""

import re
from datetime import timedelta

from turnlog.events.errors import InputError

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
_PART = r"([0-9]{1,15}(?:\.[0-9]+)?)\s*([A-Za-z]+)\s*"


def is_age(text: str) -> bool:
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    return bool(parts) and all(unit.lower() in _UNITS for _, unit in parts)


def seconds_of(age: str | timedelta) -> float:
    if isinstance(age, timedelta):
        if age < timedelta():
            raise InputError("an age cannot be negative")
        return age.total_seconds()
    text = str(age).strip()
    if text == "0":
        return 0
    if not is_age(text):
        raise InputError(
            f"cannot read the age {text[:40]!r}; give a number and s, m, h, d, w or y, as in 30d"
        )
    parts = re.findall(_PART, text)
    if any(unit == "M" for _, unit in parts):
        raise InputError(f"the age {text[:40]!r} could be minutes or months; use m or d")
    return sum(float(number) * _UNITS[unit.lower()] for number, unit in parts)
