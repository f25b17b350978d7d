"""Gemini's thought signatures, which each route to Gemini wants in another place."""

from collections.abc import Mapping
from typing import Any

IN_ID = "__thought__"  # litellm appends this and a copy of the signature to a call's id


def is_native(model: str) -> bool:
    """Whether litellm writes this model's requests in Gemini's own form."""
    provider, _, name = model.rpartition("/")
    return "gemini" in name and (not provider or provider.startswith(("gemini", "vertex_ai")))


def signature_in(fields: Mapping[str, Any]) -> str:
    """The signature among the extra fields of a call or a message, if there is one."""
    litellms = _object(fields, "provider_specific_fields")
    several = litellms.get("thought_signatures")
    found = (
        litellms.get("thought_signature"),
        _object(_object(fields, "extra_content"), "google").get("thought_signature"),
        *(several if isinstance(several, list) else ()),
    )
    return next((each for each in found if each and isinstance(each, str)), "")


def signed(fields: Mapping[str, Any], signature: str, model: str) -> dict[str, Any]:
    """A call's extra fields, with the signature where the route to `model` looks for it."""
    entry = {"thought_signature": signature}
    if "gemini" in model and not is_native(model):  # Google's chat endpoint, or a proxy
        content = _object(fields, "extra_content")
        google = _object(content, "google") | entry
        fields = {**fields, "extra_content": content | {"google": google}}
    if is_native(model) or not signature_in(fields):
        litellms = _object(fields, "provider_specific_fields")
        fields = {**fields, "provider_specific_fields": litellms | entry}
    return dict(fields)


def sign_texts(messages: list[dict[str, Any]]) -> None:
    """The log keeps a text's signature as thinking with no words, which litellm passes over."""
    for message in messages:
        blocks = () if "tool_calls" in message else message.get("thinking_blocks", ())
        if found := [b["signature"] for b in blocks if b.get("signature") and not b["thinking"]]:
            message["provider_specific_fields"] = {"thought_signatures": found}


def _object(fields: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}
