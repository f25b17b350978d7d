"""The hosts that the direct transport reaches, and when a run is left to litellm."""

import os
import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from turnlog.core.models.catalog import describe, provider_of
from turnlog.core.models.registry import TRANSPORT_NAMES
from turnlog.events import Wire
from turnlog.events.errors import InputError
from turnlog.projections.protocols import protocol_named
from turnlog.projections.protocols.writing import own_name


class Host(NamedTuple):
    base: str | None  # None: the user has to give one
    protocol: Wire = "chat"
    variables: tuple[str, ...] = ()  # that name another base, beside PROVIDER_API_BASE
    params: tuple[str, ...] = ()  # of its own
    litellms: tuple[str, ...] = ()  # parameters and variables that litellm gives a meaning here


# By litellm's name for the provider.
HOSTS = {
    "anthropic": Host(
        "https://api.anthropic.com",
        "anthropic",
        ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
        litellms=("ANTHROPIC_AUTH_TOKEN",),
    ),
    "gemini": Host("https://generativelanguage.googleapis.com/v1beta", "gemini"),
    "openai": Host(
        "https://api.openai.com/v1",
        variables=("OPENAI_BASE_URL",),
        litellms=("OPENAI_ORGANIZATION", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
    ),
    "openrouter": Host(
        "https://openrouter.ai/api/v1",
        params=("provider", "models", "route", "transforms", "plugins", "reasoning", "top_k"),
        litellms=("OR_SITE_URL", "OR_APP_NAME"),
    ),
    "cerebras": Host("https://api.cerebras.ai/v1"),
    "deepinfra": Host("https://api.deepinfra.com/v1/openai"),
    "deepseek": Host("https://api.deepseek.com", litellms=("reasoning_effort",)),
    "groq": Host("https://api.groq.com/openai/v1", litellms=("response_format",)),
    "mistral": Host(
        "https://api.mistral.ai/v1", litellms=("seed", "max_completion_tokens", "reasoning_effort")
    ),
    "together_ai": Host("https://api.together.xyz/v1"),
    "xai": Host("https://api.x.ai/v1", litellms=("web_search_options",)),
    **dict.fromkeys(
        ("hosted_vllm", "litellm_proxy", "lm_studio", "llamafile", "openai_like"), Host(None)
    ),
}

_LITELLMS_VARIABLES = re.compile(
    r"LITELLM_(?!LOG$|MODE$|OFFLINE_MODE$|LOCAL_|PROXY_API_)|USE_LITELLM_PROXY|DEFAULT_REASONING_"
    r"|SSL_(VERIFY|CERTIFICATE|SECURITY_LEVEL|ECDH_CURVE)$"
)
# What a program may set on the module, to change every call.
_LITELLMS_SETTINGS = (
    *("cache", "api_base", "api_key", "headers", "organization", "drop_params", "modify_params"),
    *("model_alias_map", "custom_provider_map", "aclient_session", "ssl_certificate"),
    *("use_litellm_proxy", "max_budget", "pre_call_rules", "post_call_rules"),
)


class Wishes(NamedTuple):
    """What a run will ask of its models."""

    params: Mapping[str, Any] = {}
    thinking: str | None = None
    has_tools: bool = False


def protocol_for(model: str, api_base: str | None, requested: str, wishes: Wishes) -> Wire | None:
    """What the direct transport speaks with the model, or None if litellm is to reach it."""
    if api_base:
        _check_api_base(api_base)
    if requested not in TRANSPORT_NAMES:
        *others, last = TRANSPORT_NAMES
        raise InputError(f"unknown transport {requested!r}; use {', '.join(others)} or {last}")
    provider = provider_of(model)
    if requested == "litellm":
        return None
    if provider not in HOSTS or not (api_base or default_base(provider)):
        if requested == "auto":
            return None
        advice = "name the model openai/NAME and give an API base, or use litellm"
        raise InputError(f"the direct transport cannot serve {model!r}; {advice}")
    needs_responses = provider == "openai" and _needs_responses(model, wishes)
    protocol: Wire = "responses" if needs_responses else HOSTS[provider].protocol
    # A user's own server gets any parameter as it is.
    is_own = api_base and model.startswith("openai/") and not model.startswith("openai/responses/")
    if requested == "direct" or is_own:
        return protocol
    return None if _needs_litellm(model, protocol, wishes) else protocol


def default_base(provider: str) -> str | None:
    host = HOSTS[provider]
    names = (*host.variables, f"{provider.upper()}_API_BASE")
    return next(filter(None, map(os.environ.get, names)), host.base)


def is_hosted(provider: str, api_base: str | None) -> bool:
    """Whether the provider's own service answers."""
    if provider not in HOSTS:
        return not api_base
    bases = api_base or default_base(provider), HOSTS[provider].base
    return len({urlsplit(base or "").hostname for base in bases}) == 1


def _needs_responses(model: str, wishes: Wishes) -> bool:
    if model.startswith(("openai/responses/", "openai/chat_completions/")):
        return model.startswith("openai/responses/")
    if describe(model).entry.get("mode") == "responses":
        return True
    # From 5.4 on, chat completions refuse tools beside reasoning. From 5.6 on, that is the default.
    found = re.match(r"gpt-(\d+)(?:\.(\d+))?(?:-|$)", own_name(model))
    version = (int(found[1]), int(found[2] or 0)) if found and int(found[1]) < 35 else (0, 0)
    reasons = wishes.thinking not in (None, "off", "none")
    return wishes.has_tools and version >= ((5, 4) if reasons else (5, 6))


def _needs_litellm(model: str, protocol: Wire, wishes: Wishes) -> bool:
    host, takes = HOSTS[provider_of(model)], protocol_named(protocol).takes
    asked = {*wishes.params, *filter(os.environ.get, os.environ)}
    asked |= {"reasoning_effort"} if wishes.thinking else set()
    return (
        not all(takes(name, value) or name in host.params for name, value in wishes.params.items())
        or not asked.isdisjoint(host.litellms)
        or any(map(_LITELLMS_VARIABLES.match, os.environ))
        or (protocol == "chat" and describe(model).entry.get("mode") == "responses")
        or _program_set_up_litellm()
    )


def _program_set_up_litellm() -> bool:
    litellm: Any = sys.modules.get("litellm")
    manager = getattr(litellm, "logging_callback_manager", None)
    if manager is None:
        return False
    return (
        any(callback != "cache" for callback in manager.get_all_callbacks())
        or any(getattr(litellm, name, None) for name in _LITELLMS_SETTINGS)
        or getattr(litellm, "ssl_verify", True) is not True
    )


def _check_api_base(api_base: str) -> None:
    try:
        url = urlsplit(api_base)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:  # not quoted, since it may hold a password
        raise InputError("the API base must be a URL such as http://localhost:8000/v1")
