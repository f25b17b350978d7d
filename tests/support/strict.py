"""The scripted provider's rules for a history: the strictest of what real providers demand."""

import json
import re
from dataclasses import dataclass, field

from support.replies import signature

CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
IMAGE_TOKENS = 100
UNSIGNED = "skip_thought_signature_validator"


@dataclass
class Turn:
    """A message from any wire."""

    role: str
    parts: list = field(default_factory=list)  # text and images
    calls: list = field(default_factory=list)  # id, name, arguments as text
    thinking: list = field(default_factory=list)
    answers: str | None = None


def parts_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def openai_turns(body):
    for message in body["messages"]:
        calls = [
            (call.get("id"), call["function"]["name"], call["function"]["arguments"])
            for call in message.get("tool_calls") or []
        ]
        thinking = message.get("thinking_blocks") or []
        parts = parts_of(message.get("content"))
        yield Turn(message["role"], parts, calls, thinking, message.get("tool_call_id"))


def anthropic_turns(body):
    if body.get("system"):
        yield Turn("system", parts_of(body["system"]))
    for message in body["messages"]:
        turn, has_results = Turn(message["role"]), False
        for block in parts_of(message["content"]):
            if block["type"] == "tool_result":
                if turn.parts:  # text before a result displaces it
                    yield turn
                    turn = Turn("user")
                has_results = True
                yield Turn("tool", parts_of(block.get("content")), answers=block["tool_use_id"])
            elif block["type"] == "tool_use":
                turn.calls.append((block["id"], block["name"], json.dumps(block["input"])))
            elif block["type"] in ("thinking", "redacted_thinking"):
                turn.thinking.append(block)
            else:
                turn.parts.append(block)
        if turn.parts or not has_results:
            yield turn


def responses_turns(body):
    if body.get("instructions"):
        yield Turn("system", parts_of(body["instructions"]))
    reply = None
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call_output" or item.get("role") in ("user", "system", "developer"):
            yield from filter(None, [reply])
            reply, parts = None, _plain(parts_of(item.get("output", item.get("content"))))
            yield Turn(item.get("role", "tool"), parts, answers=item.get("call_id"))
            continue
        reply = reply or Turn("assistant")
        if kind == "function_call":
            reply.calls.append((item["call_id"], item["name"], item["arguments"]))
        elif kind == "reasoning":
            text = "".join(part["text"] for part in item["summary"])
            reply.thinking.append({"thinking": text, "signature": item.get("encrypted_content")})
        else:
            reply.parts += _plain(parts_of(item.get("content"))) if kind == "message" else [item]
    yield from filter(None, [reply])


def gemini_turns(body):
    """A call with no id is known by its place."""
    if system := body.get("systemInstruction") or body.get("system_instruction"):
        yield Turn("system", _plain(system["parts"]))
    for at, content in enumerate(body["contents"]):
        turn = Turn("assistant" if content["role"] == "model" else "user")
        results = [
            part["functionResponse"] for part in content["parts"] if "functionResponse" in part
        ]
        for number, result in enumerate(results):
            said = parts_of("".join(map(str, result["response"].values())))
            yield Turn("tool", said, answers=result.get("id", f"at-{at - 1}-{number}"))
        for part in content["parts"]:
            if call := part.get("functionCall"):
                call_id = call.get("id", f"at-{at}-{len(turn.calls)}")
                turn.calls.append((call_id, call["name"], json.dumps(call.get("args", {}))))
            elif not (part.get("thought") or "functionResponse" in part):
                turn.parts += _plain([part])
            if part.get("thoughtSignature", UNSIGNED) != UNSIGNED:
                turn.thinking.append({"signature": part["thoughtSignature"]})
        if turn.parts or not results:
            yield turn


def _plain(parts):
    return [
        {"type": "text", "text": p["text"]} if "text" in p else {"type": "other"} for p in parts
    ]


def anthropic_problems(body, model):
    budget = (body.get("thinking") or {}).get("budget_tokens")
    if not body.get("max_tokens"):
        yield "max_tokens: Field required"
    elif budget is not None and not 1024 <= budget < body["max_tokens"]:
        yield "`max_tokens` must be greater than `thinking.budget_tokens`, which is at least 1024"
    if json.dumps(body).count('"cache_control":') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    for message in body["messages"]:
        if any(block.get("text") == "" for block in parts_of(message["content"])):
            yield "messages: text content blocks must be non-empty"


def responses_problems(body, model):
    if any("function" in tool for tool in body.get("tools") or ()):
        yield "Missing required parameter: 'tools[0].name'."
    for item, following in zip(body["input"], [*body["input"][1:], {"role": "user"}], strict=True):
        if item.get("type") == "reasoning" and following.get("role") == "user":
            yield "Item of type 'reasoning' was provided without its required following item."


def gemini_problems(body, model):
    for content, following in zip(body["contents"], [*body["contents"][1:], None], strict=True):
        calls = [part for part in content["parts"] if "functionCall" in part]
        if calls and "gemini-3" in model and "thoughtSignature" not in calls[0]:
            yield "Function call is missing a thought_signature in functionCall parts."
        names = [
            p.get("functionResponse", {}).get("name") for p in (following or {}).get("parts", ())
        ]
        if calls and names != [call["functionCall"]["name"] for call in calls]:
            yield "Please ensure that the number of function response parts is that of the calls."


def is_object(arguments):
    try:
        return isinstance(json.loads(arguments), dict)
    except (ValueError, TypeError, RecursionError):
        return False


def has_nul(value):
    if isinstance(value, dict):
        return any(has_nul(key) or has_nul(item) for key, item in value.items())
    return any(map(has_nul, value)) if isinstance(value, list) else "\0" in str(value)


def problems(body, model, turns):
    """Yields what is wrong with a request, in words like a provider's."""
    if has_nul(body):
        yield "messages: content must not contain NUL characters"
    if next((turn.role for turn in turns if turn.role != "system"), None) != "user":
        yield 'messages: first message must use the "user" role'
    seen, waiting, previous = set(), set(), None
    for number, turn in enumerate([*turns, Turn("end")]):
        for problem in message_problems(turn, model):
            yield f"messages.{number}: {problem}"
        if turn.role == previous and turn.role in ("user", "assistant"):
            yield f'messages.{number}: roles must alternate between "user" and "assistant"'
        previous = turn.role
        if turn.role == "tool":
            if turn.answers not in waiting:
                yield (
                    f"messages.{number}: unexpected `tool_use_id` found in `tool_result` blocks: "
                    f"{turn.answers}. Each `tool_result` block must have a corresponding "
                    "`tool_use` block in the previous message."
                )
            waiting.discard(turn.answers)
            continue
        if waiting:
            yield (
                f"messages.{number}: `tool_use` ids were found without `tool_result` blocks "
                f"immediately after: {', '.join(sorted(map(str, waiting)))}"
            )
        waiting = set()
        for call_id, _, _ in turn.calls:
            if call_id in seen:
                yield f"messages.{number}: `tool_use` ids must be unique"
            seen.add(call_id)
            waiting.add(call_id)


def message_problems(turn, model):
    has_content = any(part["type"] != "text" or part["text"].strip() for part in turn.parts)
    if turn.role not in ("tool", "end") and not has_content and not turn.calls:
        yield "all messages must have non-empty content"
    for call_id, _, arguments in turn.calls:
        if not CALL_ID.fullmatch(call_id or ""):
            yield f"tool_use.id: String should match pattern '^{CALL_ID.pattern}$'"
        if not is_object(arguments):
            yield "tool_use.input: Input should be a valid dictionary"
    for block in turn.thinking:
        if block.get("signature", block.get("data")) != signature(model, block.get("thinking")):
            yield "Invalid `signature` in `thinking` block"


def count_tokens(body, turns):
    """Four characters of text, calls and tool schemas make a token."""
    characters = len(json.dumps(body["tools"])) if body.get("tools") else 0
    for turn in turns:
        for part in turn.parts:
            characters += len(part["text"]) if part["type"] == "text" else 4 * IMAGE_TOKENS
        characters += sum(len(name) + len(arguments) for _, name, arguments in turn.calls)
    return -(-characters // 4)
