"""The HTTP client that litellm is given for a call, in place of those that the process shares."""

from functools import partial
from typing import Any

import httpx
import litellm
import openai
from litellm.constants import AIOHTTP_KEEPALIVE_TIMEOUT, openai_compatible_providers
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler, get_ssl_configuration
from litellm.llms.openai_like.json_loader import JSONProviderRegistry

from turnlog.core.models.connections import open_pool
from turnlog.core.models.hosts import default_base
from turnlog.core.models.litellm.quiet import quietly
from turnlog.core.models.litellm.tap import NO_KEY, Tap

# litellm lists these as compatible with OpenAI, but calls them without OpenAI's SDK.
# One that is missing here gets a client that litellm ignores: its calls work, unseen by the tap.
WITHOUT_SDK = (
    *("azure_ai", "cometapi", "deepseek", "edenai", "fireworks_ai", "groq", "hosted_vllm"),
    *("opencode_go", "ragflow", "together_ai", "xai"),
)


class Network:
    """A pool of our own, with litellm's TLS and proxy settings."""

    def __init__(self) -> None:
        tls = get_ssl_configuration()
        self.pool = open_pool(AIOHTTP_KEEPALIVE_TIMEOUT)
        create = partial(AsyncHTTPHandler.create_aiohttp_transport, shared_session=self.pool)
        with quietly():
            if isinstance(tls, bool | str):
                self.transport = create(ssl_verify=bool(tls))
            else:
                self.transport = create(ssl_context=tls)


def client_for(arguments: dict[str, Any], tap: Tap) -> object:
    """A client that sends through the tap, of the kind that the model's route takes."""
    api_base, key = arguments["api_base"], arguments["api_key"]
    _, provider, found_key, base = litellm.get_llm_provider(
        arguments["model"], api_base=api_base, api_key=key
    )
    if provider in ("azure", "azure_text", "text-completion-openai"):
        return None  # litellm builds these from its own credential chain
    http: Any = httpx.AsyncClient(transport=tap, timeout=None, trust_env=False)
    compatible = provider in ("openai", "custom_openai", *openai_compatible_providers)
    if provider in WITHOUT_SDK or not (compatible or JSONProviderRegistry.exists(provider)):
        return AsyncHTTPHandler(client=http, follow_redirects=False)
    base = base or api_base
    if provider == "openai":
        base = base or default_base(provider)
    elif not base:  # the SDK would default to OpenAI, and send it this provider's key
        return None
    key = found_key or key or NO_KEY
    return openai.AsyncOpenAI(api_key=key, base_url=base, http_client=http, max_retries=0)
