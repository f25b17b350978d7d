"""How each of an agent's models is reached. The log gets the `choice`, and never the rest."""

import os
import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable
from urllib.parse import urlsplit

from msgspec.structs import replace

from turnlog.core.models.catalog import ModelInfo, ModelSettings, describe
from turnlog.core.models.hosts import Wishes, is_hosted, protocol_for
from turnlog.core.models.traits import levels_of, traits_of
from turnlog.core.models.transport import Endpoint, Transport
from turnlog.core.tools.environment import HIDDEN_VARIABLES
from turnlog.events import ModelChoice
from turnlog.events.errors import InputError
from turnlog.projections.requests.request import Request

_LOGIN = "sk-ant-oat"  # begins a token of Claude's that only litellm knows how to send

# Set while planning routes that will never be called, as in a recording's check.
KEYLESS = ContextVar("turnlog_keyless", default=False)


@runtime_checkable
class LocalModel(Transport[Request], Protocol):
    """A model that is its own transport, such as a scripted one."""

    name: str
    settings: ModelSettings | None


@dataclass(frozen=True, kw_only=True)
class Access:
    """What the user said of the first model. It also serves fallbacks of the same provider."""

    api_base: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    key_env: Sequence[str] = ()
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    transport: str = "auto"


@dataclass(frozen=True, slots=True)
class Route:
    choice: ModelChoice
    info: ModelInfo
    endpoints: Mapping[str | None, Endpoint]  # by the key's name
    local: Transport[Request] | None = None

    @property
    def has_a_cost(self) -> bool:
        """OpenRouter says what it bills for each call."""
        return self.info.priced or "openrouter" in f"{self.choice.name} {self.choice.api_base}"


def plan_routes(
    models: Sequence[str | LocalModel],
    access: Access,
    settings: Mapping[str, ModelSettings],
    context_window: int | None,
    wishes: Wishes,
) -> dict[str, Route]:
    routes: dict[str, Route] = {}
    for model in models:
        name = model if isinstance(model, str) else model.name
        if name in routes:
            continue
        known = settings.get(name) if isinstance(model, str) else model.settings
        if context_window:
            known = replace(known or ModelSettings(), context_window=context_window)
        info = describe(name, known)
        if not isinstance(model, str):
            known_of_it = info.window, None, info.vision, info.provider
            traits = ("pdf",) if info.pdf is not False else ()
            choice = ModelChoice(name, None, "local", (), *known_of_it, traits=traits)
            routes[name] = Route(choice, info, {None: Endpoint()}, model)
            continue
        first = next(iter(routes.values())).info if routes else info
        given = access if info.provider == first.provider else Access()
        protocol = protocol_for(name, given.api_base, given.transport, wishes)
        keys = _keys(name, info, given)
        if given.transport == "auto" and any(key.startswith(_LOGIN) for key in keys.values()):
            protocol = None
        choice = ModelChoice(
            name,
            given.api_base and _public_url(given.api_base),
            "direct" if protocol else "litellm",
            tuple(keys),
            info.window,
            info.max_tokens,
            info.vision,
            info.provider,
            protocol,
            traits_of(name, info, protocol, hosted=is_hosted(info.provider, given.api_base)),
            levels_of(name, info),
        )
        endpoints: dict[str | None, Endpoint] = {
            label: Endpoint(given.api_base, key, given.headers) for label, key in keys.items()
        }
        keyless = Endpoint(given.api_base, None, given.headers)
        routes[name] = Route(choice, info, endpoints or {None: keyless})
    return routes


def _keys(model: str, info: ModelInfo, access: Access) -> dict[str, str]:
    found = {"api_key": access.api_key.strip()} if access.api_key else {}
    HIDDEN_VARIABLES.update(access.key_env)
    if KEYLESS.get():
        return {}
    for number, name in enumerate(access.key_env, 1):
        if not (key := os.environ.get(name, "").strip()):
            # A key given in place of its variable's name must not be printed.
            shown = name if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) else f"number {number}"
            raise InputError(f"the key variable {shown} is not set")
        found[name] = key
    if not found:
        usual = ((name, os.environ.get(name, "").strip()) for name in info.key_variables)
        found = dict([pair for pair in usual if pair[1]][:1])
    if not found and info.key_variables and not access.api_base:
        raise InputError(f"no key for {model}: set {info.key_variables[0]}")
    return found


def _public_url(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
