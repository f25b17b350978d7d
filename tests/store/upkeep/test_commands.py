import os
import pty
import subprocess
import sys

import pytest

from support import logs
from support.cli import TURNLOG, refused, turnlog, turnlog_json
from support.needs import ROOT
from support.upkeep import TABLES, dump, files, sql


def test_verify_prints_a_head_and_then_the_damage(db):
    logs.eventful(db, "s")
    report = turnlog_json("verify", "s", "--db", db)
    assert (report["ok"], report["problems"], len(report["head"])) == (True, [], 64)
    assert f"head: {report['head']}\n" in turnlog("verify", "s", "--db", db).stdout
    turnlog("verify", "s", "--head", "0" * 64, "--db", db, code=1)
    sql(db, "UPDATE log_events SET time = 0 WHERE seq = 3")
    assert "session s, event 3: " in turnlog("verify", "--db", db, code=1).stdout


def test_verify_reads_a_file_that_it_cannot_write(db):
    logs.eventful(db, "s")
    before = files(db)
    # Root may write anything, unless it gives that right up.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    db.chmod(0o400)
    db.parent.chmod(0o500)
    try:
        verified, pruned = (
            subprocess.run([*unprivileged, TURNLOG, *command, "--db", db], capture_output=True)
            for command in (["verify"], ["prune", "--older-than", "0s"])
        )
    finally:
        db.parent.chmod(0o700)
    assert verified.returncode == 0, verified.stderr
    assert pruned.returncode and len(pruned.stderr.splitlines()) == 1
    assert files(db) == before


@pytest.mark.parametrize("typed", ["hunter2", "hunter2\n", "\ufeffhunter2\r\n\r\n"])
def test_redact_reads_the_secret_from_standard_input(db, typed):
    logs.run(db, "s", ["Noted."], "My password is hunter2.")
    done = turnlog("redact", "--text", "-", "--db", db, stdin=typed)
    assert done.stdout == "Rewrote 2 events in 1 session.\n"
    assert b"hunter2" not in files(db)


def test_redact_exits_1_while_some_of_the_secret_is_left(db):
    logs.run(db, "hunter2", ["Noted."])
    done = turnlog("redact", "--text", "hunter2", "--db", db, code=1)
    assert "a session's name" in done.stdout and "hunter2" not in done.stdout


def test_erase_prune_and_rebuild(db):
    logs.run(db, "s", ["Two words"])
    assert turnlog_json("redact", "--session", "s", "--db", db)["sessions"] == ["s"]
    pruned = turnlog("prune", "--older-than", "0s", "--db", db)
    assert pruned.stdout == "Dropped 2 deltas from 1 session.\n"
    assert turnlog_json("rebuild", "--db", db) == {"sessions": 1}
    assert "a redaction rewrote" in turnlog("verify", "--db", db).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["verify", "nobody"], "no session"),
        (["verify", "--head", "xyz"], "hexadecimal"),
        (["redact"], "either"),
        (["redact", "--text", "a", "--session", "s"], "either"),
        (["redact", "--text", "-"], "empty"),
        (["redact", "--session", "nobody"], "no session"),
        (["prune", "--older-than", "soon"], "age"),
    ],
)
def test_bad_input_changes_nothing(db, arguments, words):
    logs.run(db, "s", ["Fine."])
    before = dump(db, *TABLES)
    assert words in refused(*arguments, "--db", db)
    assert dump(db, *TABLES) == before


def test_a_terminal_sees_progress(db):
    logs.eventful(db)
    screen, terminal = pty.openpty()
    command, env = [TURNLOG, "verify", "--db", db], {**os.environ, "TERM": "xterm"}
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, env=env, check=True)
    shown = os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert b"Verifying" in shown


def test_the_benchmarks_log_is_one_that_the_runner_would_write(db):
    check = (
        "import sys, audit, turnlog; audit.build(sys.argv[1], 1); log = turnlog.open(sys.argv[1])\n"
        "assert log.verify().ok and log.check_replay('session-0').identical"
    )
    subprocess.run([sys.executable, "-c", check, db], cwd=ROOT / "bench", check=True)
