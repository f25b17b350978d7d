"""What the litellm transport does to the process around it. Each test starts a fresh one."""

import os
import select
import socket
import subprocess
import sys

import pytest

from support.needs import ROOT
from support.server import Error, Hold, Reply, ScriptedServer


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def run(server, tmp_path):
    """Runs a program that must print nothing, and must download nothing, even from native code."""
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")

    def run(program, **variables):
        with socket.create_server(("127.0.0.1", 0)) as proxy:
            address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
            environment = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith("LITELLM_") and not name.lower().endswith("_proxy")
            }
            environment |= {"HTTPS_PROXY": address, "HF_ENDPOINT": address, **variables}
            environment["PYTHONPATH"] = str(ROOT / "tests")
            command = [sys.executable, "-c", program, server.url, str(server.port)]
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
            assert select.select([proxy], [], [], 0)[0] == []

    return run


OFFLINE = """
import asyncio, gc, os, sys
from support.calls import call, request_of
from turnlog.core.models.registry import make_transport

frozen, ports = gc.get_freeze_count(), set()
sys.addaudithook(lambda event, args: event == "socket.getaddrinfo" and ports.add(args[1]))
sys.addaudithook(lambda event, args: event == "socket.connect" and ports.add(args[1][1]))

async def main():
    transport = make_transport("litellm")
    assert "litellm" not in sys.modules
    for model in ("openai/llama-3", "anthropic/x", "openai/x", "anthropic/x", "gpt-5-codex"):
        await call(transport, request_of(model), sys.argv[1])
    await transport.close()

asyncio.run(main())
assert ports == {int(sys.argv[2])}, ports
assert "FROM_DOTENV" not in os.environ
assert not [name for name in os.environ if name.startswith("LITELLM_")]
assert gc.isenabled() and gc.get_freeze_count() == frozen
"""


def test_litellm_stays_offline_and_silent_and_reads_no_dotenv(run, server):
    server.script += [Error(500, "no"), Reply("a", cut=True), "a", "b", Error(500)]
    run(OFFLINE)
    assert len(server.requests) == 5


HOST = """
import asyncio, gc, logging, os, sys
import litellm, turnlog

def state():
    logger = logging.getLogger("LiteLLM")
    settings = {k: v for k, v in vars(litellm).items() if isinstance(v, bool | int | float | str)}
    return {
        **settings,
        "tokens": litellm.token_counter(text="Count these words."),
        "models": set(litellm.model_cost),
        "callbacks": litellm.logging_callback_manager.get_all_callbacks(),
        "logger": ([*logger.handlers], [*logger.filters], logger.level, logger.propagate),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "environment": dict(os.environ),
    }

async def listen(details, response, start, end):
    pass

async def main():
    for model in ("openai/llama-3", "anthropic/x", "openai/x"):
        agent = turnlog.Agent(model, api_base=sys.argv[1], transport="litellm", db="log.db")
        async with agent:
            result = await agent.run("Hello")
        assert result.text == ("" if model == "openai/x" else "Hi"), result

# With a callback to report to, litellm counts the tokens that the provider did not.
litellm.logging_callback_manager.add_litellm_async_success_callback(listen)
state()  # the first count loads the tokenizer
before = state()
asyncio.run(main())
after = state()
assert after["tokens"] > 0
changed = [name for name in before if before[name] != after.get(name)]
assert not changed, changed
"""
HOSTS_SETTINGS = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}


def test_a_run_leaves_the_programs_gc_and_litellm_as_they_were(run, server):
    server.script += [Reply("Hi", usage=None), Reply("Hi", reasoning="hm"), Error(400, "no")]
    run(HOST, **HOSTS_SETTINGS)
    assert len(server.requests) == 3


MEANWHILE = """
import asyncio, logging, sys
import litellm
from support.calls import request_of
from turnlog.core.models.registry import make_transport
from turnlog.core.models.transport import Endpoint

class Heard(logging.Handler):
    def emit(self, record):
        heard.append(record.getMessage())

heard, logger = [], logging.getLogger("LiteLLM")
logger.handlers = [Heard()]
logger.setLevel(logging.DEBUG)

async def main():
    transport = make_transport("litellm")
    await transport.prepare()
    heard.clear()
    stream = transport.stream(request_of("openai/x"), Endpoint(sys.argv[1]))
    await anext(stream)
    ours = asyncio.ensure_future(anext(stream))
    await asyncio.sleep(0)  # now it waits inside litellm
    logger.warning("the program's own")
    assert heard == ["the program's own"], heard
    assert litellm.token_counter(text="Count these words.") > 0
    litellm.suppress_debug_info = True
    ours.cancel()
    await asyncio.wait([ours])
    await transport.close()
    assert litellm.suppress_debug_info is True

asyncio.run(main())
"""


def test_the_program_keeps_its_log_and_its_settings_during_a_call(run, server):
    server.script.append(Reply("a", hold=Hold()))
    run(MEANWHILE, **HOSTS_SETTINGS)


COMMAND = """
import contextlib, gc, os, sys
from turnlog.cli import main

frozen = gc.get_freeze_count()
options = ["--model", "openai/x", "--transport", "litellm", "--api-base", sys.argv[1]]
sys.argv = ["turnlog", "run", *options, "--db", "log.db", "Hello"]
for stream in (1, 2):
    os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
with contextlib.suppress(SystemExit):
    main()
assert gc.isenabled() and gc.get_freeze_count() > frozen
assert "openai/x" in sys.modules["litellm"].model_cost
"""


def test_the_command_tunes_its_own_process(run, server, tmp_path):
    server.script.append("Hi")
    run(COMMAND)
    assert "Hi" in (tmp_path / "output").read_text().splitlines()
