"""Turns a provider's error reply into a failure that the runner can act on."""

from collections.abc import Mapping
from types import MappingProxyType

from turnlog.events import ModelFailed


def classify(
    status: int | None, body: str, headers: Mapping[str, str] = MappingProxyType({})
) -> ModelFailed:
    """Never raises, whatever the body. No status means an error event inside a 200 stream."""
    # Most runs never fail, and need not wait for these patterns to compile.
    from turnlog.core.models.errors import figures
    from turnlog.core.models.errors.causes import cause_of, demand_of
    from turnlog.core.models.errors.reply import read_reply

    headers = {name.lower(): value for name, value in headers.items()}
    reply = read_reply(status, body, headers)
    cause = cause_of(reply)
    window, prompt_tokens = figures.sizes(reply) if cause == "overflow" else (None, None)
    wait = figures.retry_after(reply, headers)
    return ModelFailed(
        cause=cause,
        message=reply.message,
        status=status,
        retry_after=wait,
        permanent=cause == "rate_limit" and figures.outlasts_waiting(reply, wait),
        window=window,
        prompt_tokens=prompt_tokens,
        thinking_levels=figures.offered_levels(reply) if cause == "thinking_unsupported" else (),
        demand=demand_of(reply),
    )
