"""The values that an agent keeps out of its log, wherever they turn up."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import parse_qsl, unquote, urlsplit

from turnlog.core.routes import Route

_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|password|sig", re.IGNORECASE)


def secrets_of(routes: Mapping[str, Route], passwords: Sequence[str] = ()) -> dict[str, str]:
    """The credentials in use, longest first, each with the name that stands for it in the log."""
    named = [(password, "password") for password in passwords]
    for route in routes.values():
        for label, endpoint in route.endpoints.items():
            url = urlsplit(endpoint.api_base or "")
            named += [(endpoint.key or "", label or ""), (unquote(url.password or ""), "password")]
            for name, value in (*endpoint.headers.items(), *parse_qsl(url.query)):
                if _CREDENTIAL.search(name):
                    named.append((value.rpartition(" ")[2], name))
    # Masked, a model's name would no longer lead to its route.
    named = [pair for pair in named if not any(pair[0] in model for model in routes)]
    spelt = [(form, name) for value, name in named if _is_secret(value) for form in _forms(value)]
    spelt.sort(key=lambda pair: -len(pair[0]))
    return {form: re.sub(r"\W", "_", name) for form, name in spelt}


def _is_secret(value: str) -> bool:
    """Local servers take a word such as "anything" for a key. That must stay in the text."""
    if len(value) < 8 or value.isdigit():
        return False
    return len(value) >= 12 or any(character.isdigit() for character in value)


def _forms(value: str) -> Iterator[str]:
    """As it is, as an event's JSON escapes it, and inside JSON that the event holds as text."""
    for _ in range(3):
        yield value
        value = json.dumps(value, ensure_ascii=False)[1:-1]
