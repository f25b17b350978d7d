"""What the writers of all requests share."""

import base64
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from turnlog.events import Image, Message, ModelChoice, ToolCall, ToolSpec, Wire
from turnlog.projections.session import wording

Json = dict[str, Any]
Blobs = Mapping[str, bytes]  # images and documents, by their key
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class Prompt(NamedTuple):
    """All of a request but its messages."""

    model: ModelChoice
    system: str
    tools: Sequence[ToolSpec]
    params: Json  # by the names that OpenAI's chat API has for them
    marked: bool = False  # for the provider's cache


class Scene(NamedTuple):
    """What a message is written in view of."""

    reply: Message | None = None  # the last one before it
    blobs: Blobs | None = None
    marked: bool = False


def own_name(model: str) -> str:
    """The provider's name for a model, without litellm's prefixes."""
    name = model.partition("/")[2] or model
    return name.removeprefix("chat_completions/").removeprefix("responses/")


def bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def sendable(text: str) -> str:
    return text.replace("\0", wording.NUL_SUBSTITUTE)


def result_text(message: Message) -> str:
    return sendable(message.text) if message.text.strip() else wording.EMPTY_RESULT


def arguments_of(call: ToolCall) -> msgspec.Raw:
    """As the model wrote them. A repair has replaced any that are no JSON object."""
    return msgspec.Raw(call.arguments.strip().encode() or b"{}")


def encoded(image: Image, blobs: Blobs | None) -> str:
    """In base64. Without its bytes, its key stands for them."""
    if blobs and image.blob in blobs:
        return base64.b64encode(blobs[image.blob]).decode()
    return f"blob:{image.blob}"


def data_url(image: Image, blobs: Blobs | None) -> str:
    data = encoded(image, blobs)
    return data if data.startswith("blob:") else f"data:{image.media_type};base64,{data}"


def own_items(message: Message, protocol: Wire) -> Sequence[Json]:
    """The reply's items, if it came through this protocol. Else it has to be derived."""
    return message.parts.items if message.parts and message.parts.protocol == protocol else ()


def quoted(source: str, span: Sequence[int] | str) -> str:
    """The text of an item, which the log holds as its place in the reply's text or reasoning."""
    return sendable(span if isinstance(span, str) else source[span[0] : span[1]])


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def output_limit(params: Json) -> Any:
    return params.get("max_completion_tokens", params.get("max_tokens"))


def forced_tool(choice: Any) -> str | None:
    """The tool that a chat `tool_choice` names."""
    function = choice.get("function") if isinstance(choice, dict) else None
    return function.get("name") if isinstance(function, dict) else None


def answer_schema(params: Json) -> Json | None:
    """The name, schema and strictness in a chat `response_format`."""
    wanted = params.get("response_format")
    found = wanted.get("json_schema") if isinstance(wanted, dict) else None
    return found if isinstance(found, dict) and "schema" in found else None


def server_tools(params: Json, search: Json) -> list[Any]:
    """The provider's own tools. `search` is the one that `web_search_options` asks for."""
    return listed(params.get("server_tools", [])) + [search] * ("web_search_options" in params)


def with_the_rest(body: Json, params: Json, translated: Collection[str]) -> Json:
    """Adds the parameters that the provider knows by that name, and those in `extra_body`."""
    rest = {k: v for k, v in params.items() if k not in translated and k not in _NEVER_SENT}
    extra = params.get("extra_body")
    return merged(merged(body, rest), extra) if isinstance(extra, dict) else merged(body, rest)


def merged(first: Json, second: Json) -> Json:
    both = dict(first)
    for key, value in second.items():
        is_nested = isinstance(value, dict) and isinstance(first.get(key), dict)
        both[key] = merged(first[key], value) if is_nested else value
    return both


FOR_LITELLM = {"drop_params", "additional_drop_params", "allowed_openai_params", "extra_body"}
_NEVER_SENT = {*FOR_LITELLM, "server_tools", "stream_options", "web_search_options"}
