"""Keeps litellm silent and offline while it works for turnlog, and leaves it as it was."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import litellm
from litellm.utils import without_huggingface_tokenizer_downloads

_IS_OURS = ContextVar("turnlog_in_litellm", default=False)
_LOGGER = logging.getLogger("LiteLLM")
_SUPPRESSED: Any = object()  # true, but not the True that the program may set meanwhile

_lock = threading.Lock()  # a program may run agents on several threads
_waiting = 0  # how many of turnlog's calls are inside litellm


@contextmanager
def quietly() -> Iterator[None]:
    """Wraps one await of litellm. It must not span a `yield`, as it sets context variables.

    The program's own calls still log and download. But litellm has only one switch for the banner
    that it prints with an error, so they show none while a call of turnlog's is in here.
    """
    token = _IS_OURS.set(True)
    _enter()
    try:
        with without_huggingface_tokenizer_downloads():
            yield
    finally:
        _leave()
        _IS_OURS.reset(token)


def _enter() -> None:
    global _waiting
    with _lock:
        _waiting += 1
        _LOGGER.addFilter(_may_be_logged)
        litellm.suppress_debug_info = litellm.suppress_debug_info or _SUPPRESSED


def _leave() -> None:
    global _waiting
    with _lock:
        _waiting -= 1
        if not _waiting:
            _LOGGER.removeFilter(_may_be_logged)
            if litellm.suppress_debug_info is _SUPPRESSED:
                litellm.suppress_debug_info = False


def _may_be_logged(record: logging.LogRecord) -> bool:
    """litellm's warnings quote prompts and tool arguments, so ours show only when asked for."""
    return not _IS_OURS.get() or "LITELLM_LOG" in os.environ
