"""Which transport serves a model."""

from typing import Literal
from urllib.parse import urlsplit

from turnlog.core.models.catalog import provider_of
from turnlog.core.models.transport import Transport
from turnlog.events.errors import InputError

TransportName = Literal["direct", "litellm"]

# Other prefixes that only mean "OpenAI's chat stream, at the API base".
_COMPATIBLE = ("hosted_vllm/", "litellm_proxy/", "lm_studio/", "llamafile/", "openai_like/")


def transport_name(model: str, api_base: str | None, requested: str) -> TransportName:
    if api_base:
        _check_api_base(api_base)
    if requested not in ("auto", "litellm", "direct"):
        raise InputError(f"unknown transport {requested!r}; use auto, litellm or direct")
    is_chat = not model.startswith("openai/responses/")
    if requested == "auto":
        return "direct" if api_base and model.startswith("openai/") and is_chat else "litellm"
    if requested == "litellm":
        return "litellm"
    if (provider_of(model) == "openai" and is_chat) or (api_base and model.startswith(_COMPATIBLE)):
        return "direct"
    raise InputError(
        f"the direct transport cannot serve {model!r}; "
        "name the model openai/NAME and give an API base, or use litellm"
    )


def make_transport(name: str) -> Transport:
    if name == "direct":
        from turnlog.core.models.direct import DirectTransport

        return DirectTransport()
    from turnlog.core.models.litellm.transport import LitellmTransport

    return LitellmTransport()


def _check_api_base(api_base: str) -> None:
    try:
        url = urlsplit(api_base)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:  # not quoted, since it may hold a password
        raise InputError("the API base must be a URL such as http://localhost:8000/v1")
