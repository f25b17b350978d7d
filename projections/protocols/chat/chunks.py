"""The parts of OpenAI's chunks that turnlog reads. litellm gives every provider this form."""

from typing import Any

import msgspec

from turnlog.events import Tokens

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


class Delta(_Wire):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallFragment] | None = None
    thinking_blocks: list[ThinkingFragment] | None = None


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


def tokens_of(usage: dict[str, Any]) -> Tokens | None:
    """Splits overlapping counts into disjoint ones. None if they say nothing."""

    def count(*paths: str) -> int:
        for path in paths:
            value: Any = usage
            for key in path.split("."):
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, int | float) and 0 < value < 2**40:
                return int(value)
        return 0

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
