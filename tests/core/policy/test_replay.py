import asyncio

import pytest

from support import logs
from support.logs import rewrite, seqs
from turnlog.testing import Call, Fail


@pytest.fixture
def db(tmp_path):
    """These tests damage their logs on purpose, so the folder's check of soundness is off."""
    return tmp_path / "log.db"


def test_every_decision_and_request_is_made_again(db, log):
    logs.eventful(db)
    check = log.check_replay("eventful")
    # 4 requests, a retry, 3 tools, a request for approval and the end.
    assert (check.identical, check.diverged_at, check.decisions) == (True, None, 10)
    assert (check.requests, check.unchecked) == (4, {})


@pytest.mark.parametrize(
    ("event_type", "fields", "diverges_at", "reason"),
    [
        ("attempt.started", {"delay": 9.0}, "attempt.started", "another delay"),
        ("attempt.started", {"action": "continue"}, "attempt.started", "another action"),
        ("model.requested", {"params": {"seed": 1}}, "model.requested", "another params"),
        ("model.failed", {"cause": "bad_request"}, "attempt.started", "decides run.failed"),
        ("input.added", {"text": "Where is order 8?"}, "model.requested", "not the one"),
        ("tool.started", {"name": "refund"}, "tool.started", "another name"),
        ("approval.requested", {"calls": []}, "approval.requested", "another calls"),
    ],
)
def test_a_changed_event_is_found_though_its_chain_is_valid(
    db, log, event_type, fields, diverges_at, reason
):
    logs.eventful(db)
    rewrite(db, "eventful", seqs(log, "eventful", event_type)[0], **fields)
    check = log.check_replay("eventful")
    assert (check.identical, check.diverged_at) == (False, seqs(log, "eventful", diverges_at)[0])
    assert reason in check.reason


def test_verify_alone_accepts_the_changed_decision(db, log):
    logs.eventful(db)
    rewrite(db, "eventful", seqs(log, "eventful", "attempt.started")[0], delay=9.0)
    assert log.verify().ok
    check = log.check_replay("eventful")
    assert check.recorded["delay"] == 9.0 > check.expected["delay"]


def test_a_decided_failure_cannot_pass_for_the_providers(db, log):
    logs.stopped(db, "s", ["word " * 500], "model.delta", "abort", delay=0.005)
    assert log.check_replay("s").identical
    [failed] = seqs(log, "s", "model.failed")
    rewrite(db, "s", failed, cause="overloaded")
    assert log.check_replay("s").diverged_at == failed


def test_a_refusal_cannot_pass_for_a_tools_result(db, log):
    logs.run(db, "s", [Call("refund", {"order": "7"}), "No."], approver=lambda call: False)
    [result] = seqs(log, "s", "tool.finished")
    rewrite(db, "s", result, outcome="ok")
    assert log.check_replay("s").diverged_at == result


@pytest.mark.parametrize("how", ["abort", "crash"])
@pytest.mark.parametrize("when", ["model.delta", "tool.started", "attempt.started"])
def test_stopped_resumed_and_pruned_runs(db, log, when, how):
    script = [Fail("rate_limit", retry_after=0.1), "word " * 500]
    script = [Call("hang")] if when == "tool.started" else script
    logs.stopped(db, "s", script, when, how, delay=0.005)
    assert log.check_replay("s").identical
    asyncio.run(logs.agent(db, ["Back."]).resume("s"))
    before = log.check_replay("s")
    log.prune("0s")
    after = log.check_replay("s")
    assert before.identical and after.identical
    assert (after.decisions, after.requests) == (before.decisions, before.requests)


def test_under_another_policy_only_the_digests_are_checked(db, log):
    logs.eventful(db)
    rewrite(db, "eventful", 1, policy=99)
    rewrite(db, "eventful", seqs(log, "eventful", "attempt.started")[0], delay=9.0)
    check = log.check_replay("eventful")
    assert (check.identical, check.decisions, check.requests) == (True, 0, 4)
    assert "policy 99" in str(check.unchecked)
    rewrite(db, "eventful", 3, text="Another question.")
    assert log.check_replay("eventful").diverged_at == 4


def test_a_redaction_excuses_only_what_was_decided_on_the_old_text(db, log):
    logs.compacted(db)
    log.fork("compacted", at=seqs(log, "compacted", "compaction.started")[0], name="early")
    logs.run(db, "early", lambda request: "Yes.", context_window=2000)
    assert log.redact("line of stock").ok
    log.fork("compacted", at=seqs(log, "compacted", "tool.finished")[1], name="late")
    for name in ("compacted", "early", "late"):
        before = log.check_replay(name)
        assert before.identical and before.decisions == 2
        assert "redacted" in str(before.unchecked)
    logs.run(db, "late", lambda request: "Yes.", context_window=2000)
    after = log.check_replay("late")
    assert after.identical and after.decisions > 2 and after.unchecked == before.unchecked


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM log_events WHERE seq = ?",
        "UPDATE log_events SET data = '{' WHERE seq = ?",
        "UPDATE log_events SET state = 'waiting' WHERE seq = ?",
    ],
)
@pytest.mark.parametrize("event_type", ["attempt.started", "run.completed"])
def test_damage_is_a_divergence(db, log, damage, event_type):
    logs.eventful(db)
    [seq] = seqs(log, "eventful", event_type)
    logs.sql(db, damage, seq)
    assert log.check_replay("eventful").diverged_at == seq
