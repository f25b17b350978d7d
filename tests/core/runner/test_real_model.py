"""Against llama.cpp and a 135M model with a window of 1,024 tokens."""

import json
from dataclasses import dataclass
from typing import Literal
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import turnlog
from support.cli import turnlog_json
from support.needs import service
from support.runs import assert_sound, logged
from turnlog.testing import Call, ScriptedModel

MODEL = "openai/smollm2"
OTHER_PROTOCOLS = "anthropic/smollm2", "openai/responses/smollm2"
# This model calls a tool only after it has seen an example.
ROME = {"name": "get_weather", "arguments": '{"city": "Rome"}'}
EXAMPLE = [
    {"role": "user", "content": "What is the weather in Rome?"},
    {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": ROME}]},
    {"role": "tool", "tool_call_id": "a", "content": "rainy, 12 C"},
    {"role": "assistant", "content": "It is rainy, 12 C in Rome."},
]
WEATHER = '''
from turnlog import tool

@tool
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return "sunny, 21 C" if city == "Paris" else "unknown"
'''


@pytest.fixture
def llama():
    return service("llama")


def agent_at(llama, db, model=MODEL, **options):
    repeatable = {"temperature": 0, "max_tokens": 40, "params": {"cache_prompt": False}}
    return turnlog.Agent(model, db=db, api_base=llama, **repeatable, **options)


def usage_by_the_server(llama, request):
    body, headers = json.dumps(request).encode(), {"Content-Type": "application/json"}
    asked = Request(f"{llama}/chat/completions", body, headers)
    with build_opener(ProxyHandler({})).open(asked) as reply:
        usage = json.load(reply)["usage"]
    return usage["prompt_tokens"], usage["completion_tokens"]


@pytest.mark.parametrize("transport", ["direct", "litellm"])
async def test_it_calls_a_tool_and_streams_an_answer_with_the_servers_usage(db, llama, transport):
    cities, shown = [], []

    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        cities.append(city)
        return "sunny, 21 C"

    result = await agent_at(llama, db, tools=[get_weather], transport=transport).run(
        "What is the weather in Paris?", session="s", history=EXAMPLE, on_partial_reply=shown.append
    )
    assert cities == ["Paris"] and "21" in result.text
    assert len(shown) > 3 and "".join(shown) == result.text
    with turnlog.open(db) as log:
        for call, response in enumerate(logged(db, "model.responded"), 1):
            counted = usage_by_the_server(llama, log.request("s", call))
            assert (response.usage.prompt, response.usage.output) == counted


@pytest.mark.parametrize("model", OTHER_PROTOCOLS)
async def test_so_it_does_on_the_other_protocols(db, llama, model):
    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return "sunny, 21 C" if city == "Paris" else "unknown"

    shown, options = [], {"session": "s", "history": EXAMPLE}
    async with agent_at(llama, db, model, tools=[get_weather], transport="direct") as agent:
        prompt = "What is the weather in Paris?"
        result = await agent.run(prompt, on_partial_reply=shown.append, **options)
        assert "21" in result.text and len(shown) > 3 and "".join(shown) == result.text
        assert (await agent.run("Thank you.", session="s")).status == "completed"
    assert logged(db, "model.failed") == []
    replies = logged(db, "model.responded")
    assert all(reply.parts.items and reply.usage.prompt and reply.usage.output for reply in replies)
    assert_sound(db)


async def test_a_typed_answer_fits_at_the_first_try(db, llama):
    @dataclass
    class Capital:
        city: Literal["Paris", "Rome"]
        is_large: bool

    result = await agent_at(llama, db).run("What is France's capital?", output_type=Capital)
    assert result.output.city == "Paris" and result.usage.calls == 1


@pytest.mark.parametrize("model", [MODEL, *OTHER_PROTOCOLS])
async def test_a_conversation_outgrows_the_window_and_goes_on(db, llama, model):
    story = "The ferry left the harbour at dawn and crossed the grey bay to the island. " * 17
    async with agent_at(llama, db, model, transport="direct") as agent:
        for day in range(1, 5):
            result = await agent.run(f"Day {day}. {story}Where did the ferry go?", session="s")
            assert result.status == "completed" and result.text
    failures = [(failed.cause, failed.window) for failed in logged(db, "model.failed")]
    assert failures == [("overflow", 1024)]
    assert logged(db, "compaction.finished")


def test_the_command_completes_with_a_tool(db, llama, tmp_path):
    ask, _, result, answer = (message.get("content") for message in EXAMPLE)
    example = ScriptedModel([Call(**ROME), answer])
    in_rome = turnlog.tool(name="get_weather")(lambda city: result)
    turnlog.Agent(example, db=db, tools=[in_rome]).run_sync(ask, session="s")
    (tmp_path / "weather.py").write_text(WEATHER)
    options = "--temperature", 0, "--max-tokens", 40, "--param", "cache_prompt=false"
    ran = turnlog_json(
        *("run", "What is the weather in Paris?", "--session", "s", "--tools", "weather.py"),
        *("--model", MODEL, "--api-base", llama, "--db", db, "--system", "", *options),
        cwd=tmp_path,
    )
    assert ran["status"] == "completed" and ran["text"]
    assert [finished.text for finished in logged(db, "tool.finished")] == [result, "sunny, 21 C"]
