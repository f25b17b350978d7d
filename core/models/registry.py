"""The table of transports, and which of them serves a model.

A transport's own module is imported only when one is made, so this is quick to import.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from turnlog.events.errors import InputError

if TYPE_CHECKING:
    from turnlog.core.models.transport import Transport

# Other prefixes that only mean "OpenAI's chat stream, at the API base".
_COMPATIBLE = ("hosted_vllm/", "litellm_proxy/", "lm_studio/", "llamafile/", "openai_like/")

_ModelTest = Callable[[str, str | None], bool]  # of a model's name and its API base


class _Row(NamedTuple):
    make: Callable[[], "Transport"]
    serves: _ModelTest
    is_default: _ModelTest
    advice: str = ""  # for a model that it does not serve


def _litellm() -> "Transport":
    from turnlog.core.models.litellm.transport import LitellmTransport

    return LitellmTransport()


def _direct() -> "Transport":
    from turnlog.core.models.direct import DirectTransport

    return DirectTransport()


def _any_model(model: str, api_base: str | None) -> bool:
    return True


def _speaks_openai_chat(model: str, api_base: str | None) -> bool:
    from turnlog.core.models.catalog import provider_of

    if api_base and model.startswith(_COMPATIBLE):
        return True
    return provider_of(model) == "openai" and not model.startswith("openai/responses/")


def _is_own_chat_server(model: str, api_base: str | None) -> bool:
    return bool(api_base) and model.startswith("openai/") and _speaks_openai_chat(model, api_base)


# From the general to the particular: "auto" takes the last that is a default for the model.
_TRANSPORTS = {
    "litellm": _Row(_litellm, serves=_any_model, is_default=_any_model),
    "direct": _Row(
        _direct,
        serves=_speaks_openai_chat,
        is_default=_is_own_chat_server,
        advice="name the model openai/NAME and give an API base, or use litellm",
    ),
}
TRANSPORT_NAMES = ("auto", *_TRANSPORTS)  # what a user may ask for


def transport_name(model: str, api_base: str | None, requested: str) -> str:
    """The transport for a model. Raises InputError if the requested one cannot serve it."""
    if api_base:
        _check_api_base(api_base)
    if requested not in TRANSPORT_NAMES:
        *others, last = TRANSPORT_NAMES
        raise InputError(f"unknown transport {requested!r}; use {', '.join(others)} or {last}")
    if requested == "auto":
        return [name for name, row in _TRANSPORTS.items() if row.is_default(model, api_base)][-1]
    row = _TRANSPORTS[requested]
    if not row.serves(model, api_base):
        raise InputError(f"the {requested} transport cannot serve {model!r}; {row.advice}")
    return requested


def make_transport(name: str) -> "Transport":
    return _TRANSPORTS[name].make()


def _check_api_base(api_base: str) -> None:
    try:
        url = urlsplit(api_base)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:  # not quoted, since it may hold a password
        raise InputError("the API base must be a URL such as http://localhost:8000/v1")
