"""A request for chat completions. `chat_message` is also the form in which turnlog shows any."""

from turnlog.events import Image, Message, Thinking, ToolSpec
from turnlog.projections.protocols.writing import (
    CACHE_MARK,
    FOR_LITELLM,
    Blobs,
    Json,
    Prompt,
    Scene,
    data_url,
    listed,
    own_items,
    own_name,
    quoted,
    result_text,
    sendable,
)

PARAMETERS = {
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "stop", "seed", "user"),
    *("presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs"),
    *("tool_choice", "parallel_tool_calls", "response_format", "stream_options", "verbosity"),
    *("service_tier", "store", "prediction", "prompt_cache_key", "prompt_cache_retention"),
    *("safety_identifier", "web_search_options", "extra_body", "server_tools"),
}
DETAIL_TEXTS = ("text", "summary")


def fields(prompt: Prompt) -> Json:
    traits, params = prompt.model.traits, prompt.params
    body: Json = (
        {} if "no_stream_options" in traits else {"stream_options": {"include_usage": True}}
    )
    body |= params | (params.get("extra_body") or {})
    body = {key: value for key, value in body.items() if key not in FOR_LITELLM}
    if "max_completion_tokens" in traits and "max_tokens" in body:
        body.setdefault("max_completion_tokens", body.pop("max_tokens"))
    if tools := [*map(chat_tool, prompt.tools), *listed(body.pop("server_tools", []))]:
        body["tools"] = tools
    system = [
        _marked(message) if prompt.marked else message for message in chat_system(prompt.system)
    ]
    return body | {"model": own_name(prompt.model.name), "stream": True, "messages": system}


def items(message: Message, scene: Scene) -> list[Json]:
    written = chat_message(message, scene.blobs)
    return [_marked(written) if scene.marked else written]


def chat_system(system: str) -> list[Json]:
    return [{"role": "system", "content": sendable(system)}] if system.strip() else []


def chat_tool(spec: ToolSpec) -> Json:
    function = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    return {"type": "function", "function": function}


def chat_message(message: Message, blobs: Blobs | None = None) -> Json:
    """Without its bytes in `blobs`, an image's URL is its key."""
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": result_text(message)}
    text = sendable(message.text)
    if message.role == "user":
        if not message.images:
            return {"role": "user", "content": text}
        parts: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
        return {"role": "user", "content": parts + [_attached(i, blobs) for i in message.images]}
    reply: Json = {"role": "assistant", "content": text if text.strip() else None}
    if message.thinking:
        reply["thinking_blocks"] = [thinking_block(block) for block in message.thinking]
    elif message.reasoning:
        reply["reasoning_content"] = sendable(message.reasoning)
    if details := own_items(message, "chat"):
        reply["reasoning_details"] = [_detail(item, message.reasoning) for item in details]
    if message.calls:
        reply["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **(call.extra or {}),
            }
            for call in message.calls
        ]
    return reply


def thinking_block(block: Thinking) -> Json:
    if block.redacted:
        return {"type": "redacted_thinking", "data": block.redacted}
    return {"type": "thinking", "thinking": block.text, "signature": block.signature}


def _attached(image: Image, blobs: Blobs | None) -> Json:
    url = data_url(image, blobs)
    if image.is_document:
        return {"type": "file", "file": {"filename": image.name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _detail(item: Json, reasoning: str) -> Json:
    return item | {key: quoted(reasoning, item[key]) for key in DETAIL_TEXTS if item.get(key)}


def _marked(message: Json) -> Json:
    """As OpenRouter passes a mark on to Claude: on a part of the content."""
    content = message["content"]
    *others, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*others, last | CACHE_MARK]}
