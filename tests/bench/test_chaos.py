"""A short chaos run on each database, and proof that its checks can fail."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from importlib import import_module

import pytest

from support.needs import ROOT
from turnlog import events as ev

CHAOS = ROOT / "bench/chaos"
FAULTS = {"kill -9", "SIGSTOP", "SIGTERM", "database restart"}


def chaos(store, folder):
    options = "--stores", store, "--faults", "24", "--seed", "1", "--keep", folder
    done = subprocess.run(
        [sys.executable, CHAOS, *options, "--json", folder / "figures.json"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads((folder / "figures.json").read_text())[store]["figures"]
    assert figures.keys() >= FAULTS
    met = "messages answered once", "approvals decided", "runs of sub-agents", "compactions"
    assert all(figures[name] > 0 for name in met), figures


@pytest.mark.needs("cluster")
def test_nothing_is_lost_on_postgres(tmp_path):
    chaos("postgres", tmp_path)


def test_nothing_is_lost_on_sqlite_and_a_loss_would_be_found(tmp_path, monkeypatch):
    chaos("sqlite", tmp_path)
    monkeypatch.syspath_prepend(CHAOS)
    from checks import Evidence, audit

    true = Evidence(**json.loads((tmp_path / "sqlite/evidence.json").read_text()))

    def problems(sql=None, **changes):
        log = shutil.copy(tmp_path / "whole.db", tmp_path / f"{os.urandom(4).hex()}.db")
        with closing(sqlite3.connect(log, isolation_level=None)) as db:
            db.execute(sql or "SELECT 1")
        return "\n".join(audit(str(log), true._replace(**changes))[1])

    with closing(sqlite3.connect(tmp_path / "sqlite/log.db")) as db:
        db.execute("VACUUM INTO ?", [str(tmp_path / "whole.db")])
    paid = next(line for line in true.ledger if line.startswith("pay"))
    lost = {**true.accepted, "s0-0": [*true.accepted["s0-0"], "m0"]}
    assert problems() == ""
    assert "were accepted, and the log has" in problems(accepted=lost)
    found = problems(ledger=[*true.ledger, paid, "refund did:m0. s0-0 no-such-call"])
    assert re.search("pay .* ran again", found)
    assert "was not approved" in found and "does not have its start" in found
    assert "had no effect" in problems(ledger=[])
    found = problems("UPDATE log_events SET data = replace(data, 'done:', 'gone:')")
    assert "in 1 prompts and 0 answers" in found and "verify:" in found and "replay:" in found
    assert "a run is open" in problems("UPDATE proj_runs SET ended = NULL, status = 'open'")


@pytest.mark.parametrize(("resumes", "is_excused"), [(4, True), (3, False)])
def test_only_a_run_that_kept_being_killed_may_be_given_up(resumes, is_excused, monkeypatch):
    monkeypatch.syspath_prepend(CHAOS)
    resumed = ev.RunResumed(1, ev.Options((), 1, 1, 2, 0))
    events = [resumed, ev.ApprovalDecided("ada", (0,), ()), *[resumed] * resumes]
    events.append(ev.RunAborted("interrupted", "recovery gave up"))
    records = [ev.Record(seq, 0, "r", "idle", event) for seq, event in enumerate(events)]
    problems = list(import_module("checks")._Story("s", records).endings([], Counter()))
    assert (problems == []) == is_excused
