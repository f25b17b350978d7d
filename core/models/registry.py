"""The table of transports. `hosts.py` chooses among them.

A transport's own module is imported only when one is made, so this is quick to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnlog.core.models.transport import Transport

_TRANSPORTS = {
    "litellm": ("litellm.transport", "LitellmTransport"),
    "direct": ("direct", "DirectTransport"),
}
TRANSPORT_NAMES = ("auto", *_TRANSPORTS)  # what a user may ask for


def make_transport(name: str) -> "Transport[Any]":
    module, kind = _TRANSPORTS[name]
    made: Transport[Any] = getattr(import_module(f"turnlog.core.models.{module}"), kind)()
    return made
