import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from support import logs
from support.cli import start, turnlog
from support.runs import MODEL
from support.server import Hold, Reply, ScriptedServer
from turnlog.testing import Call, Fail
from turnlog.testing import Reply as Said

READING = [
    "sessions",
    "show s",
    "log s",
    "request s --full",
    "request s --call 3 --diff",
    "explain s",
    "explain s --full",
    "explain",
    "replay s --speed 0",
    "replay s --check",
]


def test_the_json_shapes(db, cli):
    logs.eventful(db, "s")
    assert json.loads(cli("sessions --json"))[0]["status"] == "completed"
    first = json.loads(cli("log s --json --type model.delta").splitlines()[0])
    assert {"seq", "time", "type", "run", "state", "kind", "text"} <= first.keys()
    shown = json.loads(cli("show s --json"))
    assert (shown["state"], shown["messages"][0]["role"]) == ("idle", "system")
    assert json.loads(cli("request s --call 1 --json")).keys() == {"model", "messages", "tools"}
    assert json.loads(cli("request s --call 2 --diff --json"))["changes"] == []
    [failure] = json.loads(cli("explain s --json"))["failures"]
    assert (failure["seq"], failure["cause"], failure["action"]) == (8, "stream_cut", "retry")
    check = json.loads(cli("replay s --check --json"))
    assert (check["identical"], check["diverged_at"]) == (True, None)
    assert cli("replay s --speed 0 --json") == cli("log s --json")
    assert json.loads(cli("fork s --at 6 --as t --json"))["session"] == "t"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        *((f"{name} nope", "no session 'nope'") for name in ("show", "log", "request", "explain")),
        *((f"{name} nope", "no session 'nope'") for name in ("replay", "fork", "log --follow")),
        ("show s --at 0", "events 1 to 37"),
        ("show s --at 99999999999999999999", "events 1 to 37"),
        ("show s --at x", "not a valid integer"),
        ("request s --call 0", "requests 1 to 4"),
        ("request s --call 5 --diff", "requests 1 to 4"),
        ("fork s --at 40 --as t", "no event 40"),
        ("fork s --at 3 --as s", "already a session 's'"),
        ("log s --type tools", "unknown event type"),
        ("log s --run zz", "no run 'zz'"),
        ("sessions --status done", "unknown status"),
        ("sessions --limit 0", "1 or more"),
        ("explain --since soon", "--since"),
        ("replay s --speed -1", "0 or more"),
        ("replay s --speed nan", "0 or more"),
        ("replay s --check --speed 2", "takes no"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(db, log, cli, line, problem):
    logs.eventful(db, "s")
    before = log.sessions()
    [said] = cli(line, 2).splitlines()
    assert problem in said and log.sessions() == before


@pytest.mark.parametrize(
    "damage",
    ["DELETE FROM log_events WHERE seq = 9", "UPDATE log_events SET data = '[' WHERE seq = 9"],
)
def test_a_damaged_log_says_where(db, cli, damage):
    logs.eventful(db, "s")
    logs.sql(db, damage)
    for line in ("show s", "log s", "request s", "explain s", "replay s --speed 0", "fork s"):
        assert "damaged at event 9" in cli(line, 1)
    assert "diverged at #9" in cli("replay s --check", 1)
    assert "Where is order 7?" in cli("show s --at 8") and "completed" in cli("sessions")


def test_a_request_that_its_digest_denies_is_not_shown(db, cli):
    logs.eventful(db, "s")
    logs.rewrite(db, "s", 3, text="Something else.")
    assert "damaged at event 4" in cli("request s --call 1", 1)


def test_a_read_only_file(db, cli):
    logs.eventful(db, "s")
    before = db.read_bytes()
    db.chmod(0o444)
    db.parent.chmod(0o555)
    try:
        assert all(cli(line) for line in READING)
        if not os.access(db, os.W_OK):  # root may write to anything
            assert cli("fork s", 1).startswith("turnlog: cannot")
    finally:
        db.parent.chmod(0o755)
    assert db.read_bytes() == before


def test_text_from_models_and_tools_stays_text(db, cli, monkeypatch):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[bold]x[/bold]"
    calls = [Call("look_up", {"order": hostile}), Call(hostile, hostile, id=hostile)]
    script = [Fail("network", hostile, hostile), Said(hostile, calls, hostile), hostile]
    logs.run(db, "s", script, hostile, system=hostile, name=f"scripted/{hostile}")
    monkeypatch.setenv("FORCE_COLOR", "1")
    for line in READING:
        out = re.sub(r"\x1b\[[\d;]*m", "", cli(line))
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", out), line
        assert "[bold]x" in out or "--check" in line, line


def test_a_long_story_fits_one_screen(db, cli):
    for _ in range(6):
        logs.run(db, "s", [Call("broken")] * 3 + [Fail("overloaded")] * 4)
    assert len(cli("explain s").splitlines()) <= 40 < len(cli("explain s --full").splitlines())


def test_replay_keeps_the_recorded_pace(db, log, cli):
    logs.run(db, "s", ["one two three four"], delay=0.05)
    began = time.monotonic()
    assert "one two three four\n" in cli("replay s")
    assert time.monotonic() - began >= 0.19
    log.prune("0s")
    assert "one two three four\n" in cli("replay s --speed 0")


def test_reading_imports_no_model_client(db):
    logs.eventful(db, "s")
    for line in ("sessions", "request s --diff", "explain s", "replay s --check"):
        done = turnlog(*line.split(), "--db", db, env={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
        assert "turnlog.log" in imported and not {"litellm", "aiohttp", "openai"} & imported


def test_reading_from_python_imports_no_event_loop(db):
    logs.eventful(db, "s")
    code = "import sys, turnlog; turnlog.open(sys.argv[1]).messages('s'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code, db], text=True).split()
    assert "sqlite3" in imported and "asyncio" not in imported


def test_following_another_process_until_it_is_killed(db, log):
    with ScriptedServer([Reply("Thinking", hold=Hold())]) as server:
        options = "--model", MODEL, "--api-base", server.url, "--session", "s", "--db", db
        with start("run", "Go.", *options) as running:
            assert running.stdout.read(8) == b"Thinking"
            assert log.sessions()[0].status == "running" and not log.explain("s").failures
            with start("log", "s", "--follow", "--json", "--db", db) as follower:
                try:
                    lines = map(json.loads, follower.stdout)
                    assert (
                        next(e for e in lines if e["type"] == "model.delta")["text"] == "Thinking"
                    )
                    running.kill()
                    running.wait()
                    assert log.sessions()[0].status == "interrupted"
                    assert log.explain("s").failures[0].partial == "Thinking"
                    seen = log.sessions()[0].seq
                    logs.run(db, "s", ["Back."])
                    new = [
                        record.as_dict() for record in log.follow("s", after=seen, until_idle=True)
                    ]
                    assert [next(lines) for _ in new] == new and new[-1]["type"] == "run.completed"
                finally:
                    running.kill()
                    follower.send_signal(signal.SIGINT)
                assert follower.wait() == 130
