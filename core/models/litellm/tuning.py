"""Makes litellm cheaper by changing the whole process, so only turnlog's own command turns it on.

Results are the same without it. In a user's program, everything here does nothing.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_on = False


def turn_on() -> None:
    global _is_on
    _is_on = True


@contextmanager
def importing() -> Iterator[None]:
    """Keeps the garbage collector away from what is imported, during the import and after it."""
    if not (_is_on and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
        gc.freeze()  # else each full collection walks litellm for 0.4 s
    finally:
        gc.enable()


def list_model(model: str) -> None:
    """Adds an unknown model to litellm's table, which it else searches many times in each call."""
    import litellm

    provider, _, name = model.partition("/")
    is_listed = model in litellm.model_cost or name in litellm.model_cost
    if _is_on and provider in ("openai", "hosted_vllm") and not is_listed:
        litellm.register_model({model: {"litellm_provider": provider, "mode": "chat"}})
