"""Locks, the inbox and followers, on every store."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.appending import begin_call, message, write_run
from support.server import until_sync
from turnlog.events.errors import QueueFullError
from turnlog.store import inbox, read
from turnlog.store.writing.commit import commit

HOLDER = """
import sys
from turnlog.store.opening import connect
db = connect(sys.argv[1], "write")
print(bool(db.try_lock("s")), flush=True)
sys.stdin.read()
"""
PROMPTLY = 3  # seconds, which is less than a listener waits before it looks anyway


def move_to_log(db, session):
    if messages := inbox.messages(db, session):
        appender = read.open_appender(db, session)
        for waiting in messages:
            appender.append(waiting.event)
            appender.pending.inbox_ids += (waiting.id,)
        commit(db, [appender.take()])


def test_a_session_has_one_owner(database, another):
    other = another()
    release = database.try_lock("s")
    assert (database.try_lock("s"), other.try_lock("s")) == (None, None)
    assert (
        database.is_locked("s") and another("read").is_locked("s") and not database.is_locked("S")
    )
    other.try_lock("S")()
    release()
    assert not other.is_locked("s")
    other.try_lock("s")()


def test_a_killed_owner_frees_its_session(database, location):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, location], **pipes) as holder:
        assert holder.stdout.readline() == b"True\n"
        assert database.is_locked("s") and database.try_lock("s") is None
        holder.kill()
        until_sync(lambda: not database.is_locked("s"))
    database.try_lock("s")()


async def test_an_unlocked_session_is_free_at_once(backend, another):
    other = another()
    unlock = await backend.try_lock("s")
    assert await backend.try_lock("s") is None
    backend.write(lambda db: threading.Event().wait(0.1))
    await unlock()
    other.try_lock("s")()


def test_messages_wait_in_order_and_a_repeat_is_ignored(database):
    sent = [("one", "1"), ("two", None), ("two", None), ("again", "1")]
    assert [inbox.post(database, "s", message(*m), {}, 9) for m in sent] == [
        True,
        True,
        True,
        False,
    ]
    assert inbox.post(database, "t", message("elsewhere", "1"), {"k": b"v"}, 9)
    assert [message.event.text for message in inbox.messages(database, "s")] == [
        "one",
        "two",
        "two",
    ]
    assert read.blobs(database, ["k"]) == {"k": b"v"}

    move_to_log(database, "s")
    assert inbox.addressees(database) == {"t"}
    assert not inbox.post(database, "s", message("again", "1"), {}, 9)


def test_a_repeat_is_ignored_while_the_owner_takes_the_first(database, another):
    def post_all(sender):
        return sum(inbox.post(sender, "s", message("hi", str(n)), {}, 999) for n in range(100))

    with ThreadPoolExecutor(4) as threads:
        posting = [threads.submit(post_all, another()) for _ in range(4)]
        while not all(future.done() for future in posting):
            move_to_log(database, "s")
    move_to_log(database, "s")
    assert sum(future.result() for future in posting) == 100
    assert database.query("SELECT count(*), count(DISTINCT message_id) FROM proj_inputs") == [
        (100, 100)
    ]


def test_posts_to_a_session_take_turns(database, another):
    other = another()
    with ThreadPoolExecutor(1) as thread:
        with database.posting("s"):
            posting = thread.submit(inbox.post, other, "s", message("hi"), {}, 9)
            with pytest.raises(TimeoutError):
                posting.result(0.2)
        assert posting.result()


def test_a_full_queue_refuses(database):
    inbox.post(database, "s", message("logged"), {}, 2)
    move_to_log(database, "s")
    inbox.post(database, "s", message("waiting"), {}, 2)
    with pytest.raises(QueueFullError):
        inbox.post(database, "s", message("too many"), {}, 2)
    assert len(inbox.messages(database, "s")) == 1


def test_unfinished_sessions(database):
    begin_call(interrupted := read.open_appender(database, "interrupted"))
    commit(database, [interrupted.take()])
    write_run(database, "done")
    for name in ("posted", "queued"):
        inbox.post(database, name, message("hi"), {}, 9)
    move_to_log(database, "queued")
    assert sorted(inbox.unfinished_sessions(database)) == ["interrupted", "posted", "queued"]


@pytest.mark.parametrize("watched", ["log", "inbox"])
async def test_a_change_between_a_look_and_the_wait_is_not_missed(backend, another, watched):
    other = another()
    changed = backend.log_changed if watched == "log" else backend.inbox_changed
    mark = await changed()
    for n in range(4):
        if watched == "log":
            write_run(other, f"s{n}")
        else:
            inbox.post(other, "s", message("hi"), {}, 9)
        await asyncio.sleep(0.05)  # so that the news arrives while nobody waits
        marks = await asyncio.wait_for(asyncio.gather(changed(mark), changed(mark)), PROMPTLY)
        mark = max(marks)


async def test_a_blocking_follower_sees_each_append(database, another):
    follower = another("read")
    follower.await_change()
    for n in range(1, 4):
        write_run(database, f"s{n}")
        assert len(read.all_sessions(follower)) == n
        await asyncio.wait_for(asyncio.to_thread(follower.await_change), PROMPTLY)
