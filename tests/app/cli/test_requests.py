"""A decision names the request that it is for."""

import re
import shlex

import pytest

from support.cli import refused, turnlog, turnlog_json
from support.server import Call
from support.terminal import Terminal

SMALL, LARGE = (Call("write", {"path": name, "content": ""}) for name in ("small", "large"))


def hint_in(done):
    return shlex.split(re.search(r"turnlog (resume [^`\n]+)", done.stdout + done.stderr)[1])


def test_a_decision_that_is_sent_twice_counts_once(provider, workspace, logged):
    first = turnlog_json("run", "Go", "-s", "s", *provider(SMALL, LARGE, "Done.").model, code=3)
    stale = ("resume", "s", "--request", first["request"])
    second = turnlog_json(*stale, "--approve", code=3)
    for how in ["--approve"], ["--deny"], ["--yes"], []:
        assert f"event {first['request']} is not a request that waits" in refused(*stale, *how)
    refused("resume", "s", "--approve", "--request", 0)
    with Terminal(*stale) as terminal:
        assert terminal.exit_code() == 2
    assert len(logged("approval.decided")) == len(logged("run.resumed")) == 1
    last = ("resume", "s", "--request", second["request"], "--deny")
    assert "request" not in turnlog_json(*last)
    refused(*last)
    assert [path.name for path in workspace.iterdir()] == ["small"]


def test_the_right_request_goes_with_yes_and_with_a_terminal(provider, workspace, logged):
    server = provider(SMALL, "Done.", LARGE, "Done.")
    waiting = turnlog_json("run", "Go", "-s", "s", *server.model, code=3)
    turnlog("resume", "s", "--request", waiting["request"], "--yes")
    assert [decision.by for decision in logged("approval.decided")] == ["--yes"]
    waiting = turnlog_json("run", "Go", "-s", "s", *server.model, code=3)
    with Terminal("resume", "s", "--request", waiting["request"]) as terminal:
        terminal.expect("[y/N]")
        terminal.type("y\n")
        assert terminal.exit_code() == 0
    assert {path.name for path in workspace.iterdir()} == {"small", "large"}
    turnlog("replay", "s", "--check")


@pytest.mark.parametrize("command", ["run", "resume", "chat", "explain", "show"])
def test_a_hint_works_as_printed_and_only_once(provider, workspace, command):
    server, name, db = provider(SMALL, LARGE), "-it's", ("--db", "../my log.db")
    done = turnlog("run", "Go", "-s", name, *server.model, *db, code=3)
    if command == "chat":
        done = turnlog("chat", "-s", name, *server.model, *db, code=3)
    elif command != "run":
        done = turnlog(command, *db, "--", name, code=3 if command == "resume" else 0)
    turnlog(*hint_in(done), code=3)
    refused(*hint_in(done))
    assert [path.name for path in workspace.iterdir()] == ["small"]


def test_chats_hint_names_the_tools_file(provider, tools):
    server = provider(Call("pay"), "Paid.")
    done = turnlog("chat", *server.model, "--tools", tools, stdin="Pay\n", code=3)
    assert turnlog(*hint_in(done)).stdout == "Paid.\n"


def test_a_hint_names_the_log_that_another_folders_file_chose(provider, workspace, monkeypatch):
    monkeypatch.delenv("TURNLOG_DB")
    (workspace / "other").mkdir()
    (workspace / "other/turnlog.toml").write_text('db = "own.db"')
    turnlog("trust", "other")
    done = turnlog("run", "Go", *provider(SMALL, "Done.").model, "--workspace", "other", code=3)
    assert turnlog(*hint_in(done)).stdout == "Done.\n"


def test_a_fork_is_offered_no_approval_of_what_it_inherits(provider):
    turnlog("run", "Go", "-s", "s", *provider(SMALL).model, code=3)
    turnlog("fork", "s", "--as", "branch")
    assert hint_in(turnlog("show", "branch")) == ["resume", "branch"]
    assert "--approve" not in turnlog("explain", "branch").stdout
