"""No command reaches an address that the user did not name."""

import shlex

import pytest

from support.cli import turnlog
from support.server import Error, ScriptedServer

# Loaded as the command starts. It notes each look-up and connection, and lets only ours through.
WATCH = """
import os, sys

def watch(event, arguments):
    if event == "socket.getaddrinfo":
        address = arguments[:2]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        address = arguments[1][:2]
    else:
        return
    with open(os.environ["REACHED"], "a") as reached:
        print(where := "%s:%s" % address, file=reached)
    if where != os.environ["ALLOWED"]:
        raise PermissionError(where)

sys.addaudithook(watch)
"""
READING = """sessions; show demo; log demo; request demo; explain demo; replay demo --check; verify;
usage; fork demo; export --output log.jsonl; export --format otlp --output spans.json;
import log.jsonl --db other.db; redact --text refund; prune --older-than 0s; rebuild"""


@pytest.fixture
def reached(tmp_path, db):
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    (notes := tmp_path / "reached").touch()

    def run(*arguments, allowed="", code=0):
        env = {"PYTHONPATH": str(tmp_path), "REACHED": str(notes), "ALLOWED": allowed}
        turnlog(*arguments, env={**env, "TURNLOG_DB": str(db)}, cwd=tmp_path, code=code)
        return set(notes.read_text().split())

    return run


def test_the_demo_and_the_work_on_a_log_reach_nothing(reached):
    for command in "demo", *READING.split(";"):
        assert reached(*shlex.split(command)) == set(), command


@pytest.mark.parametrize(
    "model", ["openai/llama-3", "anthropic/claude-sonnet-4-5", "gemini/x", "ollama_chat/x"]
)
def test_a_run_reaches_only_its_server(reached, model):
    with ScriptedServer(lambda body: Error(400, "No."), strict=False) as server:
        ours, prompt = f"127.0.0.1:{server.port}", "See http://images.invalid/cat.png"
        options = "--model", model, "--api-base", server.url
        assert reached("run", prompt, *options, allowed=ours, code=1) == {ours}
