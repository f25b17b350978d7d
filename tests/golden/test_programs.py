"""The programs that a release showed its users run unchanged, each in a process of its own."""

import json
import re
import subprocess
import sys

import pytest

from golden.agents import KEY
from support import cli
from support.server import Call, ScriptedServer


@pytest.fixture
def server(tmp_path, db, monkeypatch):
    with ScriptedServer() as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("TURNLOG_DB", str(db))
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        yield server
    assert server.refused == []


@pytest.fixture
def run(release, server):
    def run(name, *arguments, stdin=""):
        command = [sys.executable, release / "programs" / name, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def last_said(server):
    return json.dumps(server.requests[-1].messages[-1])


def test_custom_tool(run, server, release):
    server.script = [Call("order_status", {"order_id": "7"}), "It is lost."]
    assert run("custom_tool.py", "openai/test", server.url) == "It is lost.\n"
    assert "lost in the post" in last_said(server)

    server.script = [Call("refund", {"order_id": "7"}), "Refunded."]
    tools = ("--tools", release / "programs/custom_tool.py")
    model = ("--model", "openai/test", "--api-base", server.url)
    cli.turnlog("run", "Refund order 7", "--session", "s", *model, *tools, code=3)
    assert "Refunded." in cli.turnlog("resume", "s", "--approve", *tools).stdout
    assert "refunded, with reference" in last_said(server)


def test_chat_channel(run, server):
    server.script = lambda body: "You said " + body["messages"][-1]["content"]
    sent = [json.dumps({"room": room, "id": "1", "text": room}) for room in ("red", "blue", "red")]
    posted = run("chat_channel.py", "openai/test", server.url, stdin="\n".join(sent))
    assert sorted(posted.splitlines()) == [
        '{"room": "blue", "text": "You said blue"}',
        '{"room": "red", "text": "You said red"}',
    ]


def test_sub_agent(run, server):
    server.script = [Call("check_fact", {"claim": "It is a file."}), "True.", "It is a file."]
    assert run("sub_agent.py", "openai/test", server.url) == "It is a file.\n"
    assert "True." in last_said(server)


@pytest.mark.parametrize(
    ("name", "before_the_cost"),
    [("readme_1.py", "completed It left."), ("python_1.py", "It left.\nIt left.")],
)
def test_the_first_program(run, server, name, before_the_cost):
    server.script = [Call("order_status", {"order_id": "7"}), "It left."]
    said, cost = run(name).rsplit(" ", 1)
    assert said == before_the_cost and float(cost) > 0
    assert "shipped" in last_said(server)


def test_the_programs_that_test_an_agent(run, tmp_path):
    assert run("python_3.py") == "" and (tmp_path / "test.db").exists()
    assert run("debugging_2.py").endswith("@@ system prompt @@\n-Be brief.\n+Be thorough.\n")


def test_the_programs_that_read_a_log(run):
    cli.turnlog("demo")
    assert re.match(r"\d+ rate_limit retry\n", run("debugging_1.py"))
    assert re.match(r"\d{4}-\d\d-\d\d scripted/demo 0\.\d+", run("usage_1.py"))
