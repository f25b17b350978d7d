"""The parts of OpenAI's chunks that turnlog reads. litellm gives every provider this form."""

from functools import partial
from typing import Any, Literal

import msgspec

from turnlog.events import Tokens
from turnlog.projections.protocols.reply import count_at

# Where Gemini's thought signatures travel: from Google's own endpoint, and from litellm.
EXTRA_FIELDS = ("extra_content", "provider_specific_fields")


class _Wire(msgspec.Struct, gc=False):
    pass


class Function(_Wire):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class CallFragment(_Wire):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    extra_content: dict[str, Any] | None = None
    provider_specific_fields: dict[str, Any] | None = None


class ThinkingFragment(_Wire):
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None  # a redacted block


class Delta(_Wire, forbid_unknown_fields=True):  # so that the reader notices them
    content: str | list[str | dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallFragment] | None = None
    thinking_blocks: list[ThinkingFragment] | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    role: str | None = None


class Choice(_Wire):
    index: int | None = None
    delta: Delta | None = None
    finish_reason: str | None = None


class Chunk(_Wire):
    id: str | None = None
    object: str | None = None
    model: str | None = None
    choices: list[Choice] | None = None
    usage: dict[str, Any] | None = None
    error: Any = None
    service_tier: str | None = None


class _Text(_Wire, forbid_unknown_fields=True):
    content: str
    role: str | None = None
    refusal: None = None
    reasoning: None = None
    reasoning_content: None = None
    tool_calls: None = None


class _TextChoice(_Wire):
    delta: _Text
    index: Literal[0] | None = None
    finish_reason: None = None


class TextChunk(_Wire):
    """A chunk that holds nothing but text."""

    choices: tuple[_TextChoice]
    usage: None = None
    error: None = None


def tokens_of(usage: dict[str, Any]) -> Tokens | None:
    """Splits overlapping counts into disjoint ones. None if they say nothing."""
    count = partial(count_at, usage)
    prompt = count("prompt_tokens")
    read = count("prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens")
    written = count(
        "prompt_tokens_details.cache_creation_tokens",
        "prompt_tokens_details.cache_write_tokens",
        "cache_creation_input_tokens",
    )
    hour = count("prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens")
    if not prompt + read + written:  # no real prompt is empty: these are placeholders
        return None
    # Some providers count reasoning in the total, but not in the completion.
    output = max(count("completion_tokens"), count("total_tokens") - max(prompt, read + written))
    reasoning = min(output, count("completion_tokens_details.reasoning_tokens"))
    return Tokens(
        max(0, prompt - read - written), output, read, written, reasoning, min(hour, written)
    )
