from contextlib import ExitStack

import pytest

import turnlog
from support import cli
from support.server import ScriptedServer

TOOLS = '''
import asyncio, pathlib, time
from turnlog import tool

print("the tools file was loaded")

@tool
def add(a: int, b: int) -> int:
    """Add."""
    print("the tool ran")
    return a + b

@tool(approval=True)
def pay(seconds: float = 0) -> str:
    """Pay."""
    with open(pathlib.Path(__file__).with_name("paid"), "a") as file:
        file.write("x")
    time.sleep(seconds)
    return "paid"

@tool
def stuck() -> str:
    """Block a thread."""
    time.sleep(200)

@tool
async def threaded() -> str:
    """Block a thread that Python joins at exit."""
    await asyncio.to_thread(time.sleep, 200)
'''


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch, db):
    """Commands run in an empty folder, on the test's own log."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TURNLOG_DB", str(db))
    return folder


@pytest.fixture
def tools(tmp_path):
    (file := tmp_path / "tools.py").write_text(TOOLS)
    return file


@pytest.fixture
def provider():
    """Starts a scripted server. Its `model` is the options that reach it."""
    servers = []
    with ExitStack() as stack:

        def start(*script, **options):
            server = ScriptedServer(
                script[0] if script and callable(script[0]) else script, **options
            )
            servers.append(stack.enter_context(server))
            server.model = ("--model", "openai/test", "--api-base", server.url)
            return server

        yield start
    assert [problem for server in servers for problem in server.refused] == []


@pytest.fixture
def launch():
    """Starts a command, which does not outlive the test."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            process = stack.enter_context(cli.start(*arguments, **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def logged(db):
    """A session's events of one type."""

    def events(event_type, session="s"):
        try:
            with turnlog.open(db) as log:
                return [r.event for r in log.events(session) if r.type == event_type]
        except turnlog.TurnlogError:  # a process that has not written yet
            return []

    return events
