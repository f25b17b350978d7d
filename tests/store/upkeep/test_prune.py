import time
from contextlib import closing
from datetime import timedelta

import pytest

import turnlog
from support import logs
from support.upkeep import TABLES, assert_sound, crashed, dump, files, seqs, sql, verify
from turnlog import InputError
from turnlog.projections.reports.periods import seconds_of
from turnlog.store.opening import connect


def prune(db, age="0s"):
    with turnlog.open(db) as log:
        return log.prune(age)


def test_only_the_deltas_go(any_db):
    logs.eventful(any_db, "s")
    logs.compacted(any_db)
    count = len(sql(any_db, "SELECT seq FROM log_deltas"))
    with turnlog.open(any_db) as log:

        def view():
            requests = [log.request("s", call) for call in range(1, 5)]
            return log.messages("s"), requests, log.usage(by="session"), log.tool_usage()

        before, head = view(), log.verify().head
        result = log.prune("0s")
        assert (result.ok, result.sessions, result.deltas) == (True, ["s", "compacted"], count)
        assert sql(any_db, "SELECT seq FROM log_deltas") == []
        assert view() == before and log.verify(head=head).ok
        assert next(log.events("s", types="model.failed")).event.text == "Let me look"
        pruned = dump(any_db, *TABLES)
        assert log.prune("0s").deltas == 0 and dump(any_db, *TABLES) == pruned
    assert logs.run(any_db, "s", ["On we go."]).status == "completed"
    assert_sound(any_db)
    assert prune(any_db).deltas == 3
    assert_sound(any_db)


def test_the_space_comes_back(db):
    logs.run(db, "s", ["word " * 8000])
    before = len(files(db))
    assert prune(db).deltas > 8000
    assert before - len(files(db)) > 8000 * 10


def test_young_and_open_calls_keep_their_deltas(any_db):
    logs.run(any_db, "s", ["An old reply."])
    time.sleep(0.05)
    between = time.time()
    time.sleep(0.5)
    logs.run(any_db, "s", ["New."])
    crashed(any_db, "s", "half", " said")
    assert prune(any_db, "30d").deltas == 0
    with turnlog.open(any_db) as log:
        assert log.prune(timedelta(seconds=time.time() - between)).deltas == 3
    assert prune(any_db).deltas == 1
    logs.run(any_db, "s", ["Whole."])
    with turnlog.open(any_db) as log:
        assert next(log.events("s", types="model.failed")).event.text == "half said"
    assert_sound(any_db)


def test_forks_into_a_pruned_call_still_work(any_db):
    logs.eventful(any_db, "s")
    at = seqs(any_db, "s", "model.delta")[4]
    with turnlog.open(any_db) as log:
        log.fork("s", at=at, name="before")
        log.prune("0s")
        log.fork("s", at=at, name="after")
        assert_sound(any_db)
        for fork in ("before", "after"):
            assert logs.run(any_db, fork, ["Another way."]).text == "Another way."
        assert log.prune("0s").sessions == ["before", "after"]
    assert_sound(any_db)


def test_running_and_damaged_sessions_are_left_alone(any_db):
    for session in ("damaged", "running", "idle"):
        logs.run(any_db, session, ["Two words"])
    sql(any_db, "UPDATE log_deltas SET text = 'forged' WHERE session = 1")
    with closing(connect(any_db, "write")) as owner:
        release = owner.try_lock("running")
        result = prune(any_db)
        release()
    assert (result.ok, result.sessions) == (False, ["idle"])
    assert [each.session for each in result.problems + result.notes] == ["damaged", "running"]
    assert not verify(any_db).ok


@pytest.mark.parametrize(
    ("age", "seconds"),
    [("0s", 0), ("0", 0), ("30d", 2_592_000), (" 30 Days ", 2_592_000), ("1.5H", 5400)],
)
def test_ages(age, seconds):
    assert seconds_of(age) == seconds == seconds_of(f"{seconds}s")
    assert seconds_of("1h 30m") == 5400


@pytest.mark.parametrize("age", ["", "30", "-1d", "d", "1M", "3 moons", "1e9s", timedelta(-1)])
def test_an_unreadable_age_is_refused(age):
    with pytest.raises(InputError, match="age"):
        seconds_of(age)
