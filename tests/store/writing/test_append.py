"""What every store does with events."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.appending import add_run, begin_call, message, stored, write_run
from turnlog import events as ev
from turnlog.events.deltas import FIRST_CALL, REASONING, TEXT
from turnlog.events.errors import StoreError
from turnlog.store import chain, read
from turnlog.store.database import ConflictError
from turnlog.store.opening import connect
from turnlog.store.schema import VIEWS
from turnlog.store.upkeep.rebuild import rebuild
from turnlog.store.writing.appender import Appender
from turnlog.store.writing.commit import commit, commit_each, write_blobs
from turnlog.store.writing.journal import Journal, Writer

ODD = ["\0", "a\0b", "\ufdd0", "\ufdd00", "\ufdd01\0", "%s %", "$1 ?", "'\"\\", "\\u0000", "\r\n"]
ODD += ["", " ", "é😀\u2028\x7f\x1b", "NULL"]


def test_events_come_back_as_they_went_in(database, another):
    appender = Appender.for_new_session("s")
    begin_call(appender)
    appender.stream([(REASONING, "hm", None), (TEXT, "a", None), (FIRST_CALL + 1, "{", "f")])
    commit(database, [appender.take()])

    records = stored(another("read"), "s")
    assert [record.seq for record in records] == [1, 2, 3, 4, 5, 6]
    assert [record.event for record in records[1:]] == [
        ev.InputAdded("hello"),
        ev.ModelRequested("m", "digest", 1),
        ev.ModelDelta("reasoning", "hm"),
        ev.ModelDelta("text", "a"),
        ev.ModelDelta("tool_call", "{", 1, "f"),
    ]
    reopened = read.open_appender(database, "s")
    assert (reopened.link, reopened.state.call.deltas) == (
        appender.link,
        appender.state.call.deltas,
    )


def test_a_long_session_is_read_across_pages(database):
    words = [str(n) for n in range(read.DELTA_PAGE + 10)]
    appender = add_run(Appender.for_new_session("s"), *words)
    for _ in range(read.EVENT_PAGE // 4):
        add_run(appender)
    commit(database, [appender.take()])
    records = stored(database, "s")
    assert [record.seq for record in records] == list(range(1, appender.state.seq + 1))
    assert [r.event.text for r in records if r.type == "model.delta"] == words


@pytest.mark.parametrize("exists", [False, True])
def test_a_writer_that_is_behind_is_fenced(database, another, exists):
    if exists:
        write_run(database, "s")
    behind = add_run(read.open_appender(database, "s"), "late")
    write_run(another(), "s", "first")
    before = stored(database, "s")
    with pytest.raises(ConflictError, match="another writer has changed session 's'"):
        commit(database, [behind.take()])
    assert stored(database, "s") == before


def test_of_racing_writers_one_wins(database, another):
    write_run(database, "s")
    racers = [(another(), add_run(read.open_appender(database, "s"), str(n))) for n in range(6)]
    with ThreadPoolExecutor(6) as threads:
        errors = list(threads.map(lambda r: commit_each(r[0], [r[1].take()])[0], racers))
    assert sorted(type(error).__name__ for error in errors) == ["ConflictError"] * 5 + ["NoneType"]
    assert stored(database, "s")[-2].event.text == str(errors.index(None))


def test_a_conflict_fails_its_session_alone(database):
    appenders = [add_run(read.open_appender(database, name), name) for name in "abc"]
    write_run(database, "b", "other")
    errors = commit_each(database, [appender.take() for appender in appenders])
    assert [type(error) for error in errors] == [type(None), ConflictError, type(None)]
    assert [stored(database, name)[-2].event.text for name in "abc"] == ["a", "other", "c"]


async def test_waiting_sessions_share_one_commit(backend, another):
    writer, reader, seen = Writer(backend), another("read"), []
    journals = [Journal(Appender.for_new_session(f"s{n}"), writer) for n in range(200)]
    journals[0].on_commit = lambda _: seen.append(len(read.all_sessions(reader)))
    for journal in journals:
        journal.append(message("hi"))
    await journals[0].flush()
    assert seen == [200]


async def test_a_cancelled_write_still_happens(backend):
    writes = [backend.write(lambda db, n=n: write_run(db, f"s{n}")) for n in range(5)]
    for write in writes:
        write.cancel()
    await asyncio.sleep(0)
    names = [session.name for session in await backend.write(read.all_sessions)]
    assert names == ["s0", "s1", "s2", "s3", "s4"]


def test_a_failed_transaction_leaves_nothing_and_the_connection_works(database):
    with pytest.raises(StoreError, match="cannot write to"), database.transaction():
        write_blobs(database, {"k": b"v"})
        database.execute("DELETE FROM nowhere")
    assert read.blobs(database, ["k"]) == {}
    assert write_run(database, "s").session.head == 5


def test_a_transaction_keeps_other_writers_waiting(database, another):
    other = another()
    with ThreadPoolExecutor(1) as thread:
        with database.transaction():
            writing = thread.submit(write_run, other, "s")
            with pytest.raises(TimeoutError):
                writing.result(0.2)
        assert writing.result().session.head == 5


def test_a_snapshot_does_not_move(database, another):
    reader = another("read")
    write_run(database, "a")
    with reader.snapshot():
        assert len(read.all_sessions(reader)) == 1
        with reader.snapshot():
            write_run(database, "b")
        with pytest.raises(StoreError, match="nowhere"), reader.snapshot():
            reader.query("SELECT * FROM nowhere")
        assert len(read.all_sessions(reader)) == 1
    assert len(read.all_sessions(reader)) == 2


def test_a_reader_cannot_write(database, another):
    with pytest.raises(StoreError, match=r"read-?only"):
        write_run(another("read"), "s")


def test_first_users_can_all_create_at_once(location):
    def use(name):
        with closing(connect(location, "create")) as db:
            return write_run(db, name).session.id

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(use, "abcdefgh")) == list(range(1, 9))


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(parts=st.lists(st.sampled_from(ODD) | st.text(), min_size=1, max_size=4))
def test_any_text_is_kept_with_its_digest(database, parts):
    name, text = f"%s ? '{len(read.all_sessions(database))}", "".join(parts)
    write_run(database, name, *parts, prompt=text, model=text)

    records = stored(database, name)
    assert [records[1].event.text, records[-2].event.text] == [text, text]
    assert [r.event.text for r in records if r.type == "model.delta"] == parts
    viewed = database.query("SELECT data FROM events WHERE session = ? ORDER BY seq", [name])
    assert [json.loads(data)["text"] for (data,) in viewed[3:-2]] == parts
    found = database.query(
        "SELECT model FROM model_calls WHERE session = ? AND model = ?", [name, text]
    )
    assert found == [(text,)]
    session = read.get_session(database, name)
    for _, salt, data, digest in read.event_rows(
        database, session, 0, 99, "seq, salt, data, digest"
    ):
        assert chain.row_digest(salt, data.encode()) == digest


def test_values_keep_their_type_and_precision(database):
    for name in ("b", "B", "a", "é", "_"):
        write_run(database, name, usage=ev.Tokens(2**53 + 1), cost=0.1 + 0.2)
    with database.transaction():
        write_blobs(database, {"k": bytes(range(256))})

    totals = "SELECT sum(input), max(cost), avg(number), '100%?' FROM model_calls WHERE seq = ?"
    assert repr(database.query(totals, [3])) == repr([(5 * (2**53 + 1), 0.1 + 0.2, 1.0, "100%?")])
    assert (
        "".join(row[0] for row in database.query("SELECT session FROM runs ORDER BY 1")) == "B_abé"
    )
    assert database.query("SELECT data FROM log_blobs") == [(bytes(range(256)),)]


def test_the_views(database):
    appender = write_run(database, "s", "hi", usage=ev.Tokens(7, 2), cost=0.5)
    begin_call(appender)
    appender.stream([(FIRST_CALL, "{}", "f"), (FIRST_CALL, "", None)])
    appender.append(ev.ModelResponded("tool_calls", calls=(ev.ToolCall("c", "f\0", "{}"),)))
    appender.append(ev.ToolStarted(0, "f\0"))
    commit(database, [appender.take()])

    assert database.query("SELECT session, seq, state FROM sessions") == [("s", 13, "tooling")]
    assert database.query("SELECT status FROM runs ORDER BY seq") == [("completed",), ("open",)]
    calls = database.query("SELECT number, input, output, cost FROM model_calls ORDER BY seq")
    assert calls == [(1, 7, 2, 0.5), (2, None, None, None)]
    assert database.query("SELECT name, outcome FROM tool_calls") == [("f\0", None)]
    assert database.query(
        "SELECT seq, data FROM events WHERE type = 'model.delta' ORDER BY seq"
    ) == [
        (4, '{"kind":"text","text":"hi"}'),
        (10, '{"kind":"tool_call","text":"{}","index":0,"name":"f"}'),
        (11, '{"kind":"tool_call","text":"","index":0,"name":null}'),
    ]
    headers = database.query("SELECT seq, time, type, run, state FROM events ORDER BY seq")
    assert headers == [(r.seq, r.time, r.type, r.run, r.state) for r in stored(database, "s")]


def test_rebuild_restores_the_projections(database):
    def everything():
        return {view: sorted(database.query(f"SELECT * FROM {view}"), key=repr) for view in VIEWS}

    write_run(database, "a", "x", cost=1.5)
    write_run(database, "b", "y")
    before = everything()
    with database.transaction():
        database.execute("UPDATE proj_model_calls SET cost = 9, seq = 99")
        database.execute("DROP VIEW runs")
        database.execute("DROP TABLE proj_runs")
    assert rebuild(database) == 2
    assert everything() == before
