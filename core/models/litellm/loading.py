"""Imports litellm once, offline and without reading .env, away from the event loop."""

import asyncio
import importlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache

from turnlog.core.models.litellm import tuning

_OFFLINE = {
    "LITELLM_OFFLINE_MODE": "true",  # no download of Anthropic's beta headers
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # nor of prices
    "LITELLM_MODE": "PRODUCTION",  # any other mode reads .env
}
_USED_BY_THE_FIRST_CALL = (  # which would import them on the event loop
    "openai.resources.chat",
    "turnlog.core.models.litellm.call",
)


async def load() -> None:
    loading = _start()
    if not loading.done():
        await asyncio.wrap_future(loading)
    loading.result()


@cache
def _start() -> Future[None]:
    loading: Future[None] = Future()
    loading.set_running_or_notify_cancel()  # one cancelled waiter must not cancel the others

    def work() -> None:
        try:
            _import()
            loading.set_result(None)
        except BaseException as error:
            loading.set_exception(error)

    # A daemon, so that Ctrl-C need not wait seconds for the import.
    threading.Thread(target=work, name="turnlog-import", daemon=True).start()
    return loading


def _import() -> None:
    with _offline(), tuning.importing():
        from litellm.anthropic_beta_headers_manager import get_unsupported_headers

        for module in _USED_BY_THE_FIRST_CALL:
            importlib.import_module(module)
        get_unsupported_headers("anthropic")  # loads the list, which a call would download


@contextmanager
def _offline() -> Iterator[None]:
    """Sets the variables that the user has not set, and takes them away again."""
    added = {name: value for name, value in _OFFLINE.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
