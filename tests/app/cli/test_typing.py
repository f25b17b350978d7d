"""What is typed at a terminal while a run is at work."""

import time
from contextlib import contextmanager

import pytest

from support.cli import turnlog
from support.server import Call, until_sync
from support.terminal import Terminal

WRITE = Call("write", {"path": "out.txt", "content": ""})
WAITING = '''
import os, time
from turnlog import tool

@tool
def wait() -> str:
    """Wait for a file."""
    while not os.path.exists("go"):
        time.sleep(0.01)
    return "waited"
'''


@pytest.fixture
def at_work(provider, workspace, logged):
    """A command that was sent `keys` while its tool ran. The model goes on with `script`."""
    (workspace / "waiting.py").write_text(WAITING)
    tools = ("--tools", "builtin", "--tools", "waiting.py")

    @contextmanager
    def start(command, keys, *script):
        first = [Call("bash", {"command": "true"})] * (command == "resume")
        server = provider(*first, Call("wait"), *script)
        if first:
            turnlog("run", "Go", "-s", "s", *server.model, *tools, code=3)
        arguments = {"run": ["Go", "-s", "s"], "resume": ["s", "--approve"], "chat": ["-s", "s"]}
        with Terminal(command, *arguments[command], *server.model, *tools) as terminal:
            if command == "chat":
                terminal.expect("\n>")
                terminal.type("Go\r")
            terminal.expect("● wait")
            terminal.type(keys)
            (workspace / "go").touch()
            yield terminal

    return start


@pytest.fixture
def inputs(logged):
    return lambda: [(event.source, event.text) for event in logged("input.added")][1:]


@pytest.mark.parametrize("command", ["chat", "run", "resume"])
def test_lines_before_a_question_steer_the_run_and_answer_nothing(
    at_work, inputs, workspace, logged, command
):
    with at_work(command, "y\r\x1b[Aen français\r\r", WRITE, "Fini.") as terminal:
        terminal.expect("[y/N]")
        terminal.type("n\r")
        terminal.expect("Fini.")
    assert inputs() == [("steer", "y\nen français")]
    assert logged("approval.decided")[-1].denied == (0,)
    assert not (workspace / "out.txt").exists()


def test_the_end_of_a_line_under_way_is_no_answer(at_work, inputs, logged, workspace):
    with at_work("chat", "not toda", WRITE, "Done.") as terminal:
        until_sync(lambda: logged("approval.requested"))
        time.sleep(0.1)  # until the next key
        terminal.type("y\r")
        terminal.expect("[y/N]")
        terminal.type("n\r")
        terminal.expect("Done.")
    assert inputs() == [("steer", "not today")]
    assert not (workspace / "out.txt").exists()


def test_a_line_that_is_ended_at_the_question_steers(at_work, inputs):
    with at_work("run", "in Fre", WRITE, "Done.") as terminal:
        terminal.expect("[y/N]")
        terminal.type("nch\r")
        terminal.expect("[y/N]")
        terminal.type("y\r")
        assert terminal.exit_code() == 0
    assert inputs() == [("steer", "in French")]


def test_chat_keeps_a_half_typed_line_and_a_command_for_afterwards(at_work, inputs, workspace):
    with at_work("chat", "/help\ry", WRITE, "Done.", "Good.") as terminal:
        terminal.expect("[y/N]")
        terminal.type("\r")
        terminal.expect("start a new session")
        terminal.expect("> y")
        terminal.type("ou did well\r")
        terminal.expect("Good.")
    assert inputs() == [("user", "you did well")]
    assert not (workspace / "out.txt").exists()


def test_run_gives_a_half_typed_line_back(at_work, inputs):
    with at_work("run", "git sta", WRITE, "Done.") as terminal:
        terminal.expect("[y/N]")
        terminal.type("y\r")
        terminal.expect("typed, and not sent: git sta")
        assert terminal.exit_code() == 0
    assert inputs() == []


def test_with_no_question_a_line_is_chats_next_prompt(at_work, inputs):
    with at_work("chat", "and then\r", "Done.", "Next.") as terminal:
        terminal.expect("Next.")
    assert inputs() == [("user", "and then")]
