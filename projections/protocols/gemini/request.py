"""A request for Gemini's generateContent API."""

from itertools import pairwise
from typing import Any

from turnlog.events import Message, ToolCall
from turnlog.projections.protocols.gemini.signatures import signature_in
from turnlog.projections.protocols.thinking import BUDGETS
from turnlog.projections.protocols.writing import (
    Json,
    Prompt,
    Scene,
    answer_schema,
    arguments_of,
    encoded,
    forced_tool,
    listed,
    output_limit,
    own_items,
    result_text,
    sendable,
    server_tools,
    with_the_rest,
)

UNSIGNED = "skip_thought_signature_validator"  # for a call that another model made
_GENERATION = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
}
_TRANSLATED = {
    *_GENERATION,
    *("max_tokens", "max_completion_tokens", "stop", "reasoning_effort", "response_format"),
    *("tool_choice", "safety_settings", "service_tier"),
}
_NATIVE = {"generationConfig", "server_tools", "stream_options"}
_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}


def takes(name: str, value: Any) -> bool:
    if name == "response_format":
        return answer_schema({name: value}) is not None or value == {"type": "json_object"}
    return not value if name == "web_search_options" else name in _TRANSLATED or name in _NATIVE


def fields(prompt: Prompt) -> Json:
    params = prompt.params
    body: Json = {"generationConfig": _generation(params, prompt.model.traits)}
    if prompt.system.strip():
        body["systemInstruction"] = {"parts": [{"text": sendable(prompt.system)}]}
    declared = [
        {
            "name": spec.name,
            "description": spec.description,
            "parametersJsonSchema": spec.parameters,
        }
        for spec in prompt.tools
    ]
    tools = [{"functionDeclarations": declared}] if declared else []
    if tools := tools + server_tools(params, {"googleSearch": {}}):
        body["tools"] = tools
    if declared and (choice := params.get("tool_choice")):
        name = forced_tool(choice)
        mode = {"mode": _MODES.get(str(choice), choice)}
        calling = {"mode": "ANY", "allowedFunctionNames": [name]} if name else mode
        body["toolConfig"] = {"functionCallingConfig": calling}
    for ours, theirs in (("safety_settings", "safetySettings"), ("service_tier", "serviceTier")):
        if ours in params:
            body[theirs] = params[ours]
    return with_the_rest(body, params, _TRANSLATED)


def items(message: Message, scene: Scene) -> list[Json]:
    if message.role == "assistant":
        return _reply(message)
    if message.role == "tool":
        return [_result(message, scene.reply)]
    parts: list[Json] = [{"text": sendable(message.text)}] if message.text.strip() else []
    return parts + [
        {"inlineData": {"mimeType": image.media_type, "data": encoded(image, scene.blobs)}}
        for image in message.images
    ]


def _reply(message: Message) -> list[Json]:
    if not (own := own_items(message, "gemini")):
        return _derived(message)
    parts, calls = [], iter(message.calls)
    for item in own:
        if "functionCall" in item:
            parts.append(_call(next(calls), item))
        elif isinstance(edges := item.get("text"), list):  # of each piece that was streamed
            source = sendable(message.reasoning if item.get("thought") else message.text)
            parts += [item | {"text": source[start:end]} for start, end in pairwise(edges)]
        else:
            parts.append(item)
    return parts


def _derived(message: Message) -> list[Json]:
    parts: list[Json] = [{"text": sendable(message.text)}] if message.text.strip() else []
    for block in message.thinking if parts and not message.calls else ():
        if block.signature and not block.text:  # as litellm's route kept that of a text
            parts[0]["thoughtSignature"] = block.signature
    calls = [_call(call, {"functionCall": {"id": ""}}) for call in message.calls]
    if calls:
        calls[0].setdefault("thoughtSignature", UNSIGNED)
    return parts + calls


def _call(call: ToolCall, item: Json) -> Json:
    """The item has an empty `id` if the call had one, and empty `args` if it had those."""
    function = item["functionCall"] | {"name": call.name}
    if "id" in function:
        function["id"] = call.id
    if "args" in function or call.arguments != "{}":
        function["args"] = arguments_of(call)
    signature = signature_in(call.extra or {})
    return (
        item | {"functionCall": function} | ({"thoughtSignature": signature} if signature else {})
    )


def _result(message: Message, reply: Message | None) -> Json:
    assert reply, "a repair has dropped any result that answers no call"
    at = next(at for at, call in enumerate(reply.calls) if call.id == message.call_id)
    own = [item["functionCall"] for item in own_items(reply, "gemini") if "functionCall" in item]
    response = {"error" if message.is_error else "output": result_text(message)}
    result = {"name": reply.calls[at].name, "response": response}
    has_id = not own or "id" in own[at]
    return {"functionResponse": result | {"id": message.call_id} if has_id else result}


def _generation(params: Json, traits: tuple[str, ...]) -> Json:
    config = {theirs: params[ours] for ours, theirs in _GENERATION.items() if ours in params}
    if limit := output_limit(params):
        config["maxOutputTokens"] = limit
    if "stop" in params:
        config["stopSequences"] = listed(params["stop"])
    if params.get("response_format", {"type": "text"}) != {"type": "text"}:
        config["responseMimeType"] = "application/json"
    if wanted := answer_schema(params):
        config["responseJsonSchema"] = wanted["schema"]
    if level := str(params.get("reasoning_effort", "")):
        config["thinkingConfig"] = _thinking(level, traits)
    return config


def _thinking(level: str, traits: tuple[str, ...]) -> Json:
    if level == "none":
        return {"thinkingBudget": 0}
    if level.isdecimal():
        return {"includeThoughts": True, "thinkingBudget": int(level)}
    if "adaptive_thinking" in traits or level not in BUDGETS:
        return {"includeThoughts": True, "thinkingLevel": level.upper()}
    return {"includeThoughts": True, "thinkingBudget": BUDGETS[level]}
