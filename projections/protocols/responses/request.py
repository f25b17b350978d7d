"""A request for OpenAI's Responses API."""

from typing import Any

from turnlog.events import Image, Message, ToolCall
from turnlog.projections.protocols.writing import (
    Blobs,
    Json,
    Prompt,
    Scene,
    answer_schema,
    data_url,
    forced_tool,
    merged,
    output_limit,
    own_items,
    own_name,
    quoted,
    result_text,
    sendable,
    server_tools,
    with_the_rest,
)

_TRANSLATED = {
    *("max_tokens", "max_completion_tokens", "reasoning_effort"),
    *("tool_choice", "response_format", "verbosity"),
}
_NATIVE = {
    *("temperature", "top_p", "parallel_tool_calls", "user", "service_tier", "store", "reasoning"),
    *("prompt_cache_key", "prompt_cache_retention", "safety_identifier", "truncation", "text"),
    *("include", "max_tool_calls", "server_tools", "stream_options", "extra_body"),
}
_ENCRYPTED = "reasoning.encrypted_content"
TEXT_LISTS = {"message": ("content",), "reasoning": ("summary", "content")}  # by an item's type


def takes(name: str, value: Any) -> bool:
    return not value if name == "web_search_options" else name in _TRANSLATED or name in _NATIVE


def fields(prompt: Prompt) -> Json:
    params = prompt.params
    body: Json = {"model": own_name(prompt.model.name), "stream": True, "store": False}
    if prompt.system.strip():
        body["instructions"] = sendable(prompt.system)
    tools = [
        {
            "type": "function",
            "name": spec.name,
            "description": spec.description,
            "parameters": spec.parameters,
            "strict": False,  # left out it is true, which makes optional arguments required
        }
        for spec in prompt.tools
    ]
    if tools := tools + server_tools(params, {"type": "web_search"}):
        body["tools"] = tools
    if choice := params.get("tool_choice"):
        name = forced_tool(choice)
        body["tool_choice"] = {"type": "function", "name": name} if name else choice
    if limit := output_limit(params):
        body["max_output_tokens"] = limit
    if "reasoning_effort" in params:
        body["reasoning"] = {"effort": params["reasoning_effort"]}
    if "response_format" in params:
        wanted = answer_schema(params)
        shape = {"type": "json_schema", **wanted} if wanted else params["response_format"]
        body["text"] = {"format": shape}
    if "verbosity" in params:
        body = merged(body, {"text": {"verbosity": params["verbosity"]}})
    body = with_the_rest(body, params, _TRANSLATED)
    included = body.get("include") or []
    if "no_thinking" not in prompt.model.traits and _ENCRYPTED not in included:
        body["include"] = [*included, _ENCRYPTED]
    return body


def items(message: Message, scene: Scene) -> list[Json]:
    if message.role == "assistant":
        return _reply(message)
    text = result_text(message) if message.role == "tool" else sendable(message.text)
    content = [{"type": "input_text", "text": text}] if text.strip() else []
    content += [_attached(image, scene.blobs) for image in message.images]
    if message.role == "user":
        return [{"type": "message", "role": "user", "content": content}]
    output = content if message.images else text
    return [{"type": "function_call_output", "call_id": message.call_id, "output": output}]


def is_answer(item: Json) -> bool:
    """Whether an item's words are the reply's text. Commentary is kept with the reasoning."""
    return bool(item["type"] == "message" and item.get("phase") != "commentary")


def text_field(part: Json) -> str | None:
    return next((field for field in ("text", "refusal") if part.get(field)), None)


def _reply(message: Message) -> list[Json]:
    if not (own := own_items(message, "responses")):
        said = {"type": "message", "role": "assistant", "content": sendable(message.text)}
        return [said] * bool(message.text.strip()) + [_call(call) for call in message.calls]
    written, calls = [], iter(message.calls)
    for item in own:
        if item["type"] == "function_call":
            item = item | _call(next(calls))
        source = message.text if is_answer(item) else message.reasoning
        for key in TEXT_LISTS.get(item["type"], ()):
            if item.get(key):
                item = item | {key: [_with_text(part, source) for part in item[key]]}
        written.append(item)
    return written


def _with_text(part: Json, source: str) -> Json:
    field = text_field(part)
    return part | {field: quoted(source, part[field])} if field else part


def _call(call: ToolCall) -> Json:
    named = {"type": "function_call", "call_id": call.id, "name": call.name}
    return named | {"arguments": call.arguments}


def _attached(image: Image, blobs: Blobs | None) -> Json:
    if image.is_document:
        return {"type": "input_file", "filename": image.name, "file_data": data_url(image, blobs)}
    return {"type": "input_image", "image_url": data_url(image, blobs), "detail": "auto"}
