"""Two requests, as a diff."""

import json
from collections.abc import Callable
from typing import Any

from turnlog.projections.requests.excerpts import line_diff, message_text, tool_text
from turnlog.projections.requests.request import Request


def request_diff(recorded: Request, current: Request, normalise: Callable[[str], str]) -> str:
    """Empty if they are the same."""
    if recorded == current:
        return ""
    old, new = _parts(recorded.as_dict()), _parts(current.as_dict())
    lines = []
    for name in old | new:
        before, after = normalise(old.get(name, "")), normalise(new.get(name, ""))
        if before != after or (name in old) != (name in new):
            how = " (new)" if name not in old else " (gone)" if name not in new else ""
            lines += [f"@@ {name}{how} @@", *line_diff(before, after)]
    return "\n".join(["--- recorded", "+++ now", *lines]) if lines else ""


def _parts(request: dict[str, Any]) -> dict[str, str]:
    messages, tools = request.pop("messages"), request.pop("tools")
    parts = {name: json.dumps(value, ensure_ascii=False) for name, value in request.items()}
    for tool in tools:
        spec = tool["function"]
        parts[f"tool {spec['name']}"] = tool_text(spec["description"], spec["parameters"])
    if messages and messages[0]["role"] == "system":
        parts["system prompt"] = message_text(messages.pop(0))
    for number, message in enumerate(messages, 1):
        # A repaired id comes from its event's seq, which any tool's progress shifts.
        for position, call in enumerate(message.get("tool_calls", ()), 1):
            call["id"] = position
        parts[f"message {number}, {message['role']}"] = message_text(message)
    return parts
