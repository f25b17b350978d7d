"""What a model's requests have to look like, from its row of litellm's table.

A run logs these with its model, so that the policy and the renderer need no table.
"""

import re

from turnlog.core.models.catalog import ModelInfo
from turnlog.events import Wire
from turnlog.projections.protocols.writing import own_name

# Hosts that refuse what OpenAI's own takes.
_OF_HOSTS = {
    "mistral": ("no_reasoning", "no_stream_options"),
    "groq": ("no_reasoning",),
    "cerebras": ("no_reasoning",),
}


def traits_of(
    model: str, info: ModelInfo, protocol: Wire | None, *, hosted: bool
) -> tuple[str, ...]:
    """`hosted`: it is reached at its provider's own address."""
    entry, name = info.entry, own_name(model)
    is_new_gemini = protocol == "gemini" and not re.match(r"gemini-[12]\b", name)
    is_native = protocol in ("anthropic", "responses", "gemini")
    is_openais = info.provider == "openai" and (bool(entry) or hosted)
    takes_schema = entry.get("supports_response_schema", protocol in ("chat", "responses"))
    found: dict[str, object] = {"pdf": info.pdf or (info.pdf is None and is_native and hosted)}
    if protocol:
        found |= {
            "cache_marks": info.marks_cache,
            "adaptive_thinking": entry.get("supports_adaptive_thinking") or is_new_gemini,
            "no_budget": entry.get("supports_adaptive_thinking")
            and not entry.get("supports_legacy_thinking"),
            "no_thinking": entry and not entry.get("supports_reasoning"),
            "max_completion_tokens": is_openais and entry.get("supports_reasoning", hosted),
            "schema": takes_schema,
            "schema_with_tools": takes_schema
            and (is_openais or is_new_gemini or protocol == "anthropic"),
            **dict.fromkeys(_OF_HOSTS.get(info.provider, ()), True),
        }
    return tuple(trait for trait, holds in found.items() if holds)


def levels_of(model: str, info: ModelInfo) -> tuple[str, ...]:
    """The levels of thinking that the model offers, lowest first. Empty if that is not known."""
    entry, name = info.entry, own_name(model)
    if not entry.get("supports_reasoning"):
        return ()
    if listed := entry.get("reasoning_effort_levels"):
        return tuple(listed)
    is_claude, is_old_gemini = "claude" in name, bool(re.search(r"gemini-[12]\b", name))
    if not (is_claude or "gemini" in name or info.provider == "openai"):
        return ()
    has_budgets = is_old_gemini or (is_claude and not entry.get("supports_adaptive_thinking"))
    usually = {
        "none": (is_claude and not entry.get("thinking_always_on")) or is_old_gemini,
        "minimal": has_budgets,
        **dict.fromkeys(("low", "medium", "high"), True),
        **dict.fromkeys(("xhigh", "max"), has_budgets),
    }
    return tuple(
        level
        for level, offered in usually.items()
        if entry.get(f"supports_{level}_reasoning_effort", offered)
    )
