"""What a call cost: by the user's prices, else as the provider billed it, else by the table."""

from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from turnlog.core.models.catalog import ModelInfo, describe
from turnlog.events import CallEnded, Tokens

Ending = TypeVar("Ending", bound=CallEnded)
_TICKS_PER_DOLLAR = 10**10  # xAI's unit


def priced(ending: Ending, info: ModelInfo) -> Ending:
    reported = ending.raw_usage or {}
    if not info.has_own_prices and (billed := _billed(reported)) is not None:
        return replace(ending, cost=billed, billed=True)
    if not (tokens := ending.usage):
        return ending
    others = 0.0
    for model, spent in _of_other_models(reported):
        if not (price := describe(model).price(spent)):
            return ending
        others += price[0]
        tokens = Tokens(*(a - b for a, b in zip(astuple(tokens), astuple(spent), strict=True)))
    if not (price := info.price(tokens, ending.tier)):
        return ending
    cost, rates = price
    if ending.searches and (fee := info.search_fee) is not None:
        others, rates = others + ending.searches * fee, replace(rates, search=fee)
    return replace(ending, cost=round(cost + others, 12), rates=rates)


def _billed(usage: dict[str, Any]) -> float | None:
    cost, details = usage.get("cost"), usage.get("cost_details")
    if isinstance(cost, dict):  # Perplexity's
        return _amount(cost.get("total_cost"))
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_PER_DOLLAR
    if (charge := _amount(cost)) is not None and usage.get("is_byok"):
        # With a user's own key, OpenRouter bills only its fee, and the provider the rest.
        upstream = details.get("upstream_inference_cost") if isinstance(details, dict) else None
        return None if (rest := _amount(upstream)) is None else charge + rest
    return charge


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e15 else None


def _of_other_models(usage: dict[str, Any]) -> list[tuple[str, Tokens]]:
    """The work of Claude's advisors, which the call's tokens include."""
    if "iterations" not in usage or "prompt_tokens" in usage:
        return []
    from turnlog.projections.protocols.anthropic.stream import further_work, tokens_of

    advised = [work for work in further_work(usage) if work.get("model")]
    return [(f"anthropic/{work['model']}", tokens_of(work)) for work in advised]
