"""The attributes of each kind of span. One that is None is left out."""

from collections.abc import Iterable
from typing import Any

import msgspec

from turnlog import events as ev
from turnlog.projections.transcript.steps import ModelCall, RunInterval, Step, ToolUse

Attributes = dict[str, Any]

# Where the conventions' name for a provider is not litellm's.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


def invocation(name: str, run: RunInterval | None, provider: str) -> Attributes:
    """It carries no usage, so a sum over all spans counts each call once."""
    attributes: Attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": name,
        "gen_ai.provider.name": _provider(provider),
    }
    if run:
        attributes["turnlog.tags"] = run.started.tags or None
        attributes["turnlog.status"] = run.status
    return attributes


def chat(seq: int, call: ModelCall) -> Attributes:
    attributes: Attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _provider(call.provider),
        "gen_ai.request.model": call.model,
        "turnlog.seq": seq,
    }
    if request := call.request:
        params = request.params
        attributes |= {
            "gen_ai.request.stream": True,
            "gen_ai.request.max_tokens": params.get("max_completion_tokens")
            or params.get("max_tokens"),
            "gen_ai.request.temperature": params.get("temperature"),
            "turnlog.purpose": request.purpose,
        }
    ending = call.ending
    if isinstance(ending, ev.ModelResponded):
        attributes |= {
            "gen_ai.response.id": ending.response_id or None,
            "gen_ai.response.model": ending.served_by or None,
            "gen_ai.response.finish_reasons": (ending.finish,),
        }
    if ending and ending.first_token_ms is not None:
        attributes["gen_ai.response.time_to_first_chunk"] = ending.first_token_ms / 1000
    if ending and (used := ending.usage):
        attributes |= {
            "gen_ai.usage.input_tokens": used.prompt,
            "gen_ai.usage.cache_read.input_tokens": used.cache_read,
            "gen_ai.usage.cache_write.input_tokens": used.cache_write,
            "gen_ai.usage.output_tokens": used.output,
            "gen_ai.usage.reasoning.output_tokens": used.reasoning,
            "turnlog.cost": ending.cost,
        }
    return attributes


def tool(use: ToolUse, *, content: bool) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": use.call.name,
        "gen_ai.tool.call.id": use.call.id or None,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.arguments": use.call.arguments if content else None,
        "gen_ai.tool.call.result": use.result.text if content and use.result else None,
        "turnlog.outcome": use.outcome,
    }


def instructions(system: str, tools: Iterable[ev.ToolSpec]) -> Attributes:
    definitions = [
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "parameters": t.parameters,
        }
        for t in tools
    ]
    return {
        "gen_ai.system_instructions": _json(_text(system)),
        "gen_ai.tool.definitions": _json(definitions),
    }


def messages(unsent: Iterable[Step], step: Step, ending: ev.CallEnded | None) -> Attributes:
    """The input is what is new since the last reply. All of it each time would be quadratic."""
    inputs: list[Any] = []
    for earlier in unsent:
        for use in earlier.tools:
            if result := use.result:
                part = {"type": "tool_call_response", "id": use.call.id, "response": result.text}
                inputs.append({"role": "tool", "parts": [part]})
        if earlier.kind in ("user", "summary"):
            inputs.append({"role": "user", "parts": _text(earlier.message.text)})
    parts = _text(step.message.reasoning, "reasoning") + _text(step.message.text)
    parts += [
        {"type": "tool_call", "id": use.call.id, "name": use.call.name, "arguments": use.arguments}
        for use in step.tools
    ]
    finish = "tool_call" if step.tools else getattr(ending, "finish", "stop")
    if step.failure:
        finish = "error"
    reply = {"role": "assistant", "parts": parts, "finish_reason": finish}
    return {
        "gen_ai.input.messages": _json(inputs),
        "gen_ai.output.messages": _json([reply] if ending else []),
    }


def _provider(name: str) -> str:
    return _PROVIDERS.get(name, name or "unknown")


def _text(text: str, kind: str = "text") -> list[dict[str, Any]]:
    return [{"type": kind, "content": text}] if text else []


def _json(values: list[Any]) -> str | None:
    return msgspec.json.encode(values).decode() if values else None
