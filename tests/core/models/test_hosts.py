"""Which transport and protocol serve a model."""

import subprocess
import sys

import pytest

import turnlog
from support.runs import agent_for, logged
from turnlog.core.models.hosts import Wishes, protocol_for
from turnlog.core.models.registry import TRANSPORT_NAMES
from turnlog.events.errors import InputError

BASE, LITELLM = "http://h/v1", None


def test_an_unknown_transport_is_answered_with_the_choices():
    assert TRANSPORT_NAMES == ("auto", "litellm", "direct")
    with pytest.raises(InputError, match="use auto, litellm or direct"):
        protocol_for("openai/x", None, "pigeon", Wishes())


@pytest.mark.parametrize(
    ("model", "api_base", "requested", "protocol"),
    [
        ("openai/x", BASE, "auto", "chat"),
        ("openai/x", None, "auto", "chat"),
        ("openai/x", BASE, "litellm", LITELLM),
        ("openai/responses/x", BASE, "auto", "responses"),
        ("gpt-5-codex", None, "auto", "responses"),
        ("hosted_vllm/x", BASE, "auto", "chat"),
        ("hosted_vllm/x", None, "auto", LITELLM),
        ("gpt-4o", None, "direct", "chat"),
        ("anthropic/x", BASE, "direct", "anthropic"),
        ("claude-sonnet-4-5", None, "auto", "anthropic"),
        ("gemini/gemini-2.5-pro", None, "auto", "gemini"),
        ("openrouter/anthropic/claude-sonnet-4.5", None, "auto", "chat"),
        ("bedrock/anthropic.claude", None, "auto", LITELLM),
        ("vertex_ai/gemini-2.5-pro", None, "auto", LITELLM),
        ("azure/gpt-4o", BASE, "auto", LITELLM),
    ],
)
def test_the_transport_is_chosen(model, api_base, requested, protocol):
    assert protocol_for(model, api_base, requested, Wishes()) == protocol


@pytest.mark.parametrize("api_base", [None, BASE])
@pytest.mark.parametrize(
    ("model", "thinking", "has_tools", "protocol"),
    [
        ("gpt-5.6", None, True, "responses"),
        ("gpt-6-sol", None, True, "responses"),
        ("gpt-5.6", None, False, "chat"),
        ("gpt-5.5", "high", True, "responses"),
        ("gpt-5.5", None, True, "chat"),
        ("gpt-5.2", "high", True, "chat"),
        ("gpt-35-turbo", "high", True, "chat"),
        ("gpt-oss-120b", "high", True, "chat"),
        ("chat_completions/gpt-5.6", None, True, "chat"),
    ],
)
def test_responses_is_taken_where_chat_would_refuse(model, thinking, has_tools, protocol, api_base):
    wishes = Wishes({}, thinking, has_tools)
    assert protocol_for(f"openai/{model}", api_base, "auto", wishes) == protocol


@pytest.mark.parametrize("model", ["anthropic/x", "gemini/x", "gpt-4o", "openai/responses/x"])
@pytest.mark.parametrize("params", [{"drop_params": True}, {"mock_response": "Hi"}])
def test_a_parameter_that_only_litellm_knows_keeps_the_run_there(model, params):
    assert protocol_for(model, None, "auto", Wishes({"temperature": 0, **params})) is LITELLM
    assert protocol_for(model, None, "auto", Wishes({"temperature": 0}))
    assert protocol_for(model, None, "direct", Wishes(params))


@pytest.mark.parametrize(
    "variable", ["ANTHROPIC_AUTH_TOKEN", "SSL_VERIFY", "LITELLM_DROP_PARAMS", "USE_LITELLM_PROXY"]
)
def test_so_does_a_variable(variable, monkeypatch):
    monkeypatch.setenv(variable, "1")
    assert protocol_for("anthropic/x", None, "auto", Wishes()) is LITELLM


def test_so_does_a_callback_which_then_hears_of_the_call(db, serve):
    program = """
import asyncio, sys, litellm, turnlog
heard = []
async def listen(details, response, start, end):
    heard.append(response.choices[0].message.content)
litellm.success_callback = [listen]
async def main():
    await turnlog.Agent("anthropic/x", api_base=sys.argv[1], db=sys.argv[2]).run("Hi")
    while not heard:
        await asyncio.sleep(0.01)
    print(*heard)
asyncio.run(main())
"""
    command = [sys.executable, "-c", program, serve(["Hello."]).url, db]
    assert subprocess.check_output(command, text=True, timeout=200) == "Hello.\n"


@pytest.mark.parametrize(
    ("model", "variable", "base", "path"),
    [
        ("anthropic/x", "ANTHROPIC_BASE_URL", "", "/v1/messages"),
        ("anthropic/x", "ANTHROPIC_API_BASE", "/gate/v1/messages", "/gate/v1/messages"),
        ("gemini/x", "GEMINI_API_BASE", "/v1beta/", "/v1beta/models/x:streamGenerateContent"),
        ("openai/responses/x", "OPENAI_BASE_URL", "/v1", "/v1/responses"),
        ("openrouter/a/x", "OPENROUTER_API_BASE", "/api/v1", "/api/v1/chat/completions"),
    ],
)
async def test_a_base_means_what_it_does_to_litellm(
    db, serve, monkeypatch, model, variable, base, path
):
    server = serve(["Hello."])
    monkeypatch.setenv(variable, server.url.removesuffix("/v1") + base)
    assert (await turnlog.Agent(model, db=db, api_key="k").run("Hi")).text == "Hello."
    assert (server.requests[0].path, server.requests[0].key) == (path, "k")
    assert server.requests[0].query == ("alt=sse" if model == "gemini/x" else "")


async def test_a_login_token_of_claudes_stays_on_litellm(db, serve):
    agent = agent_for(serve(["Hello."]), db, "anthropic/x", api_key="sk-ant-oat01-abcdefghij")
    await agent.run("Hi", session="s")
    assert logged(db, "run.started")[0].options.models[0].transport == "litellm"


@pytest.mark.parametrize(
    "arguments",
    [
        ("bedrock/x", "http://h", "direct"),
        ("hosted_vllm/x", None, "direct"),
        ("openai/x", "localhost:8000", "auto"),
        ("openai/x", "http://h:port", "auto"),
        ("openai/x", None, "pigeon"),
    ],
)
def test_an_impossible_choice_is_bad_input(arguments):
    with pytest.raises(InputError):
        protocol_for(*arguments, Wishes())


def test_choosing_and_pricing_import_nothing_heavy():
    program = (
        "import sys; from turnlog.core.models import catalog, hosts, registry;"
        "catalog.describe('gpt-4o'); registry.make_transport('litellm');"
        "hosts.protocol_for('claude-x', None, 'auto', hosts.Wishes());"
        "assert not {'litellm', 'aiohttp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
