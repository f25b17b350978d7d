"""Imports litellm once, offline and silent, away from the event loop."""

import asyncio
import gc
import importlib
import logging
import os
import sys
import threading
from concurrent.futures import Future
from functools import cache

_ENVIRONMENT = {
    "LITELLM_OFFLINE_MODE": "true",  # no downloads of tokenizers or header lists
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",  # any other mode reads .env
}
_USED_BY_THE_FIRST_CALL = (  # which would import them on the event loop
    "anyio._backends._asyncio",
    "litellm._service_logger",
    "litellm.litellm_core_utils.logging_callback_manager",
    "litellm.proxy._types",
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
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        import litellm

        for module in _USED_BY_THE_FIRST_CALL:
            importlib.import_module(module)
        gc.freeze()  # else each full collection walks litellm for 0.4 s
    finally:
        if was_collecting:
            gc.enable()
    litellm.suppress_debug_info = True
    litellm.disable_token_counter = True  # else a guess stands in for missing usage
    litellm.REPEATED_STREAMING_CHUNK_LIMIT = sys.maxsize  # type: ignore[attr-defined]
    if "LITELLM_LOG" not in os.environ:  # its warnings quote prompts and tool arguments
        logger = logging.getLogger("LiteLLM")
        logger.handlers, logger.propagate = [logging.NullHandler()], False
