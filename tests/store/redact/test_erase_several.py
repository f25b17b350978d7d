import pytest

import turnlog
from support import logs
from support.cli import refused, turnlog_json
from support.upkeep import TABLES, assert_sound, dump, files, post


def write(db, names):
    for name in names:
        logs.run(db, name, ["Noted."], f"private to {name}")


def test_each_session_that_the_command_names_is_erased(db):
    write(db, "abc")
    result = turnlog_json("redact", "--session", "a", "--session", "b", "--db", db)
    assert result["sessions"] == ["a", "b"]
    assert [name for name in "abc" if f"private to {name}".encode() in files(db)] == ["c"]


def test_forks_and_their_parents_are_erased_together_in_any_order(any_db):
    write(any_db, ["root"])
    with turnlog.open(any_db) as log:
        for parent, fork in [("root", "child"), ("child", "leaf")]:
            log.fork(parent, at=list(log.events(parent))[-1].seq, name=fork)
            write(any_db, [fork])
        post(any_db, "child", "private to child")
        result = log.redact_session(["leaf", "child", "leaf"])
        assert (result.ok, result.sessions) == (True, ["child", "leaf"])
        assert ["'root'" in note.message for note in result.notes] == [True, True]
    stored = str(dump(any_db, "log_events", "inbox"))
    assert [name for name in ("root", "child", "leaf") if f"private to {name}" in stored] == [
        "root"
    ]
    assert_sound(any_db)


def test_a_bad_name_is_refused_before_anything_changes(db):
    write(db, "a")
    post(db, "a", "waiting")
    before = dump(db, *TABLES, "inbox")
    assert "'typo'" in refused("redact", "--session", "typo", "--session", "a", "--db", db)
    with turnlog.open(db) as log:
        for names in (["a", "typo"], [], None, ["a", ["a"]]):
            with pytest.raises(turnlog.InputError, match="session"):
                log.redact_session(names)
    assert dump(db, *TABLES, "inbox") == before
