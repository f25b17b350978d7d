"""The scripted provider's rules for a history: the strictest of what real providers demand."""

import json
import re
from dataclasses import dataclass, field

from support.replies import signature

CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
IMAGE_TOKENS = 100


@dataclass
class Turn:
    """A message from either wire."""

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


def is_object(arguments):
    try:
        return isinstance(json.loads(arguments), dict)
    except (ValueError, TypeError, RecursionError):
        return False


def has_nul(value):
    if isinstance(value, dict):
        return any(has_nul(key) or has_nul(item) for key, item in value.items())
    return any(map(has_nul, value)) if isinstance(value, list) else "\0" in str(value)


def problems(body, turns):
    """Yields what is wrong with a request, in words like a provider's."""
    if has_nul(body):
        yield "messages: content must not contain NUL characters"
    if next((turn.role for turn in turns if turn.role != "system"), None) != "user":
        yield 'messages: first message must use the "user" role'
    seen, waiting, previous = set(), set(), None
    for number, turn in enumerate([*turns, Turn("end")]):
        for problem in message_problems(turn, body["model"]):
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
