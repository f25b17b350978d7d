"""A request for Anthropic's Messages API."""

from typing import Any

from turnlog.events import Image, Message, ToolCall
from turnlog.projections.protocols.chat.request import thinking_block
from turnlog.projections.protocols.thinking import BUDGETS
from turnlog.projections.protocols.writing import (
    CACHE_MARK,
    Blobs,
    Json,
    Prompt,
    Scene,
    answer_schema,
    arguments_of,
    encoded,
    forced_tool,
    listed,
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

LEAST_BUDGET = 1024
_TRANSLATED = {
    *("max_tokens", "max_completion_tokens", "stop", "user", "reasoning_effort"),
    *("tool_choice", "parallel_tool_calls", "response_format"),
}
_NATIVE = {
    *("temperature", "top_p", "top_k", "stop_sequences", "thinking", "output_config"),
    *("cache_control", "service_tier", "inference_geo", "server_tools", "stream_options"),
}
_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def takes(name: str, value: Any) -> bool:
    if name == "web_search_options":
        return not value
    # For a `response_format` of the user's own, litellm rewrites the schema or makes up a tool.
    return name in _NATIVE or (name in _TRANSLATED and name != "response_format")


def fields(prompt: Prompt) -> Json:
    params = prompt.params
    limit = output_limit(params) or prompt.model.max_tokens
    body: Json = {"model": own_name(prompt.model.name), "max_tokens": limit, "stream": True}
    if prompt.system.strip():
        system = {"type": "text", "text": sendable(prompt.system)}
        body["system"] = [system | CACHE_MARK if prompt.marked else system]
    tools = [
        {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}
        for spec in prompt.tools
    ]
    if tools := tools + server_tools(params, _SEARCH):
        body["tools"] = tools
        if choice := _tool_choice(params):
            body["tool_choice"] = choice
    if "stop" in params:
        body["stop_sequences"] = listed(params["stop"])
    if "user" in params:
        body["metadata"] = {"user_id": params["user"]}
    if "reasoning_effort" in params and "thinking" not in params:
        body |= _thinking(str(params["reasoning_effort"]), prompt.model.traits, limit)
    if wanted := answer_schema(params):
        shape = {"type": "json_schema", "schema": wanted["schema"]}
        body = merged(body, {"output_config": {"format": shape}})
    return with_the_rest(body, params, _TRANSLATED)


def items(message: Message, scene: Scene) -> list[Json]:
    if message.role == "assistant":
        return _reply(message)
    text = result_text(message) if message.role == "tool" else sendable(message.text)
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    blocks += [_attached(image, scene.blobs) for image in message.images]
    if message.role == "tool":
        content = blocks if message.images else text
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
        blocks = [result | {"is_error": True} if message.is_error else result]
    if scene.marked:
        blocks[-1] |= CACHE_MARK
    return blocks


def _reply(message: Message) -> list[Json]:
    if not (own := own_items(message, "anthropic")):
        blocks = [thinking_block(block) for block in message.thinking]
        blocks += [{"type": "text", "text": sendable(message.text)}] * bool(message.text.strip())
        return blocks + [_tool_use(call) for call in message.calls]
    blocks, calls, thinking = [], iter(message.calls), iter(message.thinking)
    for item in own:
        match item["type"]:
            case "text":
                if text := quoted(message.text, item["text"]):  # an empty one is refused
                    blocks.append(item | {"text": text})
            case "thinking" | "redacted_thinking":
                blocks.append(item | thinking_block(next(thinking)))
            case "tool_use":
                blocks.append(item | _tool_use(next(calls)))
            case _:
                blocks.append(item)
    return blocks


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_of(call)}


def _attached(image: Image, blobs: Blobs | None) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": encoded(image, blobs)}
    if image.is_document:
        return {"type": "document", "source": source, "title": image.name}
    return {"type": "image", "source": source}


def _tool_choice(params: Json) -> Json:
    given = params.get("tool_choice")
    choice: Json = given if isinstance(given, dict) else {}
    if name := forced_tool(given):
        choice = {"type": "tool", "name": name}
    elif isinstance(given, str):
        choice = {"type": "any" if given == "required" else given}
    if params.get("parallel_tool_calls") is False and choice.get("type") != "none":
        return {"type": "auto", **choice, "disable_parallel_tool_use": True}
    return choice


def _thinking(level: str, traits: tuple[str, ...], limit: Any) -> Json:
    if level == "none":
        return {"thinking": {"type": "disabled"}}
    if not level.isdecimal() and ("adaptive_thinking" in traits or level not in BUDGETS):
        thinking = {"type": "adaptive", "display": "summarized"}
        return {"thinking": thinking, "output_config": {"effort": level}}
    if not isinstance(limit, int) or limit <= LEAST_BUDGET:
        return {}
    # A level leaves a quarter of the limit to the answer.
    budget = (
        min(int(level), limit - 1) if level.isdecimal() else min(BUDGETS[level], limit * 3 // 4)
    )
    return {"thinking": {"type": "enabled", "budget_tokens": max(budget, LEAST_BUDGET)}}
