import asyncio
import shutil
from contextlib import closing

import pytest

import turnlog
from support import logs
from support.upkeep import assert_sound, chatty, crashed, dump, post, seqs, sql, verify
from turnlog import InputError
from turnlog import events as ev
from turnlog.events.errors import DamagedLogError
from turnlog.store import read
from turnlog.store.opening import connect
from turnlog.store.schema import PROJECTIONS
from turnlog.store.writing.commit import commit


def places(result):
    assert not result.ok
    return [(problem.session, problem.seq) for problem in result.problems]


def test_sessions_of_every_kind_verify(any_db):
    logs.eventful(any_db)
    logs.compacted(any_db)
    chatty(any_db, "chatty", "a NUL \0 and 😀")
    post(any_db, "nobody", "hello")
    with turnlog.open(any_db) as log:
        log.fork("chatty", at=seqs(any_db, "chatty", "model.delta")[1], name="fork")
        logs.run(any_db, "fork", ["Fine."])
        log.fork("fork", at=3, name="grandchild")
        seen = []
        result = log.verify(progress=lambda done, total: seen.append((done, total)))
    assert_sound(any_db)
    assert (result.sessions, result.notes) == (5, [])
    assert result.events == sql(any_db, "SELECT count(*) FROM events")[0][0]
    assert seen == sorted(seen) and seen[-1] == (result.events, result.events)


def test_a_fork_at_any_event_verifies(db):
    logs.eventful(db)
    with turnlog.open(db) as log:
        for record in list(log.events("eventful")):
            log.fork("eventful", at=record.seq)
        assert log.verify().problems == []


def test_it_names_the_first_bad_event_of_each_session(any_db):
    for session in "abc":
        logs.eventful(any_db, session)
    first, second = seqs(any_db, "a", "tool.finished")[:2]
    delta = seqs(any_db, "b", "model.delta")[4]
    sql(any_db, "UPDATE log_events SET time = 1 WHERE session = 1 AND seq IN (?, ?)", first, second)
    sql(any_db, "UPDATE log_deltas SET text = 'forged' WHERE session = 2 AND seq = ?", delta)
    assert places(verify(any_db)) == [("a", first), ("b", delta)]
    assert verify(any_db).head is None
    assert verify(any_db, "c").ok


def test_damage_that_a_fork_inherits_is_found_through_the_fork(db):
    logs.eventful(db, "parent")
    with turnlog.open(db) as log:
        log.fork("parent", name="fork")
    [seq] = seqs(db, "parent", "input.added")
    sql(db, 'UPDATE log_events SET data = \'{"text":"forged"}\' WHERE seq = ?', seq)
    assert places(verify(db, "fork"))[0] == ("parent", seq)


@pytest.mark.parametrize(
    ("changed", "fields", "found_at", "words"),
    [
        ("input.added", {"text": "Refund it."}, "model.requested", "request digest"),
        ("tool.started", {"index": 9}, "tool.started", "not open"),
        ("run.started", {"id": "other"}, "run.started", "the machine gives"),
        ("model.failed", {"deltas": 1}, "model.failed", "seals 1 deltas"),
    ],
)
def test_a_valid_chain_does_not_hide_an_impossible_log(db, changed, fields, found_at, words):
    logs.eventful(db, "s")
    expected = seqs(db, "s", found_at)[0]
    logs.rewrite(db, "s", seqs(db, "s", changed)[0], **fields)
    [problem] = verify(db).problems
    assert problem.seq == expected and words in problem.message


def test_a_stored_state_must_be_the_machines(db):
    logs.eventful(db, "s")
    sql(db, "UPDATE log_events SET state = 'waiting' WHERE seq = 2")
    logs.rewrite(db, "s", 2)
    assert places(verify(db)) == [("s", 2)]


def test_a_crashed_calls_deltas_are_unsealed_until_a_run_closes_it(any_db):
    crashed(any_db, "s", "half", " said")
    result = verify(any_db)
    [note] = result.notes
    assert result.ok and "unsealed" in note.message and "crash" in note.message
    assert note.seq == seqs(any_db, "s", "model.delta")[0]
    logs.run(any_db, "s", ["Whole."])
    assert verify(any_db).notes == []


def test_a_head_holds_while_the_log_grows(any_db):
    logs.run(any_db, "a", ["One."])
    of_a, of_all = verify(any_db, "a").head, verify(any_db).head
    logs.run(any_db, "a", ["Two."])
    logs.run(any_db, "b", ["One."])
    assert verify(any_db).head != of_all
    assert verify(any_db, "a", f" {of_a.upper()}\r\n").ok
    assert verify(any_db, head=of_a).ok and verify(any_db, head=of_all).ok
    assert not verify(any_db, "b", of_a).ok


def test_only_a_head_catches_a_rollback_or_a_forgery(db, tmp_path):
    logs.run(db, "a", ["One."])
    logs.run(db, "b", ["One."])
    before = shutil.copy(db, tmp_path / "before.db")
    logs.run(db, "b", ["Two."])
    of_b, of_all = verify(db, "b").head, verify(db).head
    logs.rewrite(db, "b", seqs(db, "b", "model.responded")[-1], text="Forged.")
    for log in (before, db):
        assert verify(log).ok
        assert places(verify(log, "b", of_b)) == [("b", None)]
        assert places(verify(log, head=of_all)) == [(None, None)]


def test_the_logs_head_catches_a_session_removed_whole(db):
    logs.run(db, "a", ["One."])
    logs.run(db, "b", ["One."])
    head = verify(db).head
    for table in ("log_events", "log_deltas", *PROJECTIONS):
        sql(db, f"DELETE FROM {table} WHERE session = 1")
    sql(db, "DELETE FROM log_sessions WHERE id = 1")
    assert verify(db).ok and not verify(db, head=head).ok


def test_a_head_that_cannot_be_one_is_refused(db):
    logs.run(db, "s", ["One."])
    head = verify(db).head
    for session, given in [(None, ""), (None, "abc"), (None, head[:-6]), ("s", head)]:
        with pytest.raises(InputError, match="head"):
            verify(db, session, given)


async def test_it_works_beside_a_writer(any_db):
    script = [logs.Reply("word " * 30, [logs.Call("look_up", {"order": str(n)})]) for n in range(5)]
    async with logs.agent(any_db, [*script, "Done."], delay=0.002) as agent:
        running = asyncio.create_task(agent.run("Go.", session="s"))
        results = []
        while not running.done():
            head = results[-1].head if results else None
            results.append(await asyncio.to_thread(verify, any_db, None, head))
    assert [result.problems for result in results if not result.ok] == []
    assert any("streaming" in note.message for result in results for note in result.notes)


def test_a_request_of_a_newer_renderer_is_noted(db):
    logs.run(db, "s", ["One."])
    logs.rewrite(db, "s", seqs(db, "s", "model.requested")[0], renderer=99, digest="?")
    result = verify(db)
    assert result.ok and "not checked" in result.notes[0].message


@pytest.mark.parametrize(
    "damage",
    [
        [f"DELETE FROM {table}" for table in PROJECTIONS],
        ["UPDATE proj_model_calls SET cost = 0", "UPDATE proj_runs SET status = 'open'"],
        ["INSERT INTO proj_inputs VALUES (1, 99, 'x', 0), (77, 1, 'y', 0)"],
        ["DROP VIEW tool_calls", "DROP TABLE proj_tool_calls"],
    ],
)
def test_rebuild_restores_the_projections_exactly(any_db, damage):
    logs.eventful(any_db)
    logs.compacted(any_db)
    crashed(any_db, "crashed", "half")
    with turnlog.open(any_db) as log:
        log.fork("eventful", at=seqs(any_db, "eventful", "tool.started")[0], name="fork")
    post(any_db, "fork", "And then?")
    logs.run(any_db, "fork", ["Fine.", "Then nothing."])
    before = dump(any_db, *PROJECTIONS, "tool_calls")
    for statement in damage:
        sql(any_db, statement)
    with turnlog.open(any_db) as log:
        problems = log.verify().problems
        assert problems and all("rebuild" in problem.message for problem in problems)
        assert log.rebuild() == 4
        assert log.verify().ok
    assert dump(any_db, *PROJECTIONS, "tool_calls") == before


def test_rebuild_changes_nothing_if_the_log_is_damaged(any_db):
    logs.eventful(any_db, "a")
    logs.eventful(any_db, "b")
    before = dump(any_db, *PROJECTIONS)
    sql(any_db, "DELETE FROM log_events WHERE session = 2 AND seq = 2")
    with turnlog.open(any_db) as log, pytest.raises(DamagedLogError, match=r"'b' .* event 2"):
        log.rebuild()
    assert dump(any_db, *PROJECTIONS) == before


def test_a_note_allows_only_the_gap_that_it_names(db):
    logs.eventful(db, "s")
    [through] = seqs(db, "s", "model.failed")
    later = seqs(db, "s", "model.delta")[-1]
    with closing(connect(db, "write")) as connection:
        appender = read.open_appender(connection, "s")
        appender.append(ev.LogPruned(through, 3))
        commit(connection, [appender.take()])
    sql(db, "DELETE FROM log_deltas WHERE seq < ?", through)
    assert verify(db).ok
    sql(db, "DELETE FROM log_deltas WHERE seq = ?", later)
    assert places(verify(db)) == [("s", later)]
