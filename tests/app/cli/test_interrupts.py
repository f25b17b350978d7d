"""After Ctrl-C, a command says only what the log bears out."""

import asyncio
import signal
import time

import pytest

from support.cli import turnlog
from support.refusing import REFUSAL, commits_wait_then_fail
from support.server import Call, Hold, Reply, until_sync
from support.terminal import Terminal
from turnlog import Agent


@pytest.mark.parametrize("answered", [False, True], ids=["its abort", "its end"])
@pytest.mark.parametrize("command", ["run", "resume", "compact", "chat"])
def test_a_commit_that_fails_is_the_stores_error(provider, db, logged, command, answered):
    before = {"resume": [Call("bash", {"command": "true"})], "compact": ["A story. " * 500]}
    server = provider(*before.get(command, []), Reply("So far", hold=(hold := Hold())))
    if command in before:
        turnlog("run", "Go", "-s", "s", *server.model, code=3 if command == "resume" else 0)
    arguments = {"run": ["Go", "-s", "s"], "resume": ["s", "--approve"], "chat": ["-s", "s"]}
    with Terminal(command, *arguments.get(command, ["s"]), *server.model, "-vv") as terminal:
        if command == "chat":
            terminal.expect("\n>")
            terminal.type("Go\r")
        terminal.expect("model.requested")
        until_sync(hold.reached.is_set)
        with commits_wait_then_fail(db):
            if answered:
                hold.release()
                terminal.expect("run.completed")
            terminal.type("\x03")
            time.sleep(0.3)  # nothing shows that the key has been taken
        assert terminal.exit_code() == 1
        assert terminal.echoes
    assert REFUSAL in terminal.text
    assert "waits for approval" not in terminal.text
    assert "Aborted" not in terminal.text
    assert not logged("run.aborted")


def test_a_queued_messages_run_is_left_unfinished_and_waits_for_no_approval(provider, launch, db):
    first, second = Hold(), Hold()
    server = provider(Reply("First.", hold=first), Reply("Sec", hold=second), "Second.")
    process = launch("run", "One", "-s", "s", *server.model)
    until_sync(first.reached.is_set)
    asyncio.run(Agent("openai/test", api_base=server.url, db=db).send("s", "Two", mode="followup"))
    first.release()
    until_sync(second.reached.is_set)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert b"the run is unfinished: `turnlog resume s` goes on" in process.stderr.read()
    assert turnlog("resume", "s").stdout == "Second.\n"


def test_chat_claims_no_abort_of_a_run_that_never_began(provider, launch, logged):
    server = provider(Reply("First.", hold=(hold := Hold())))
    launch("run", "One", "-s", "s", *server.model)
    until_sync(hold.reached.is_set)
    with Terminal("chat", "-s", "s", *server.model) as terminal:
        terminal.expect("\n>")
        terminal.type("Two\r")
        terminal.expect("⠙")  # the spinner's second frame
        terminal.type("\x03")
        terminal.expect("\n>")
    assert "Interrupted before the run began." in terminal.text
    assert "Aborted" not in terminal.text
    assert not logged("run.aborted")
