"""turnlog's own JSONL export, read back."""

import io
import json

import pytest
from PIL import Image

import turnlog
from support import cli
from support.transcripts import claude_story, codex_story, pi_story, save
from turnlog import Agent, InputError, tool
from turnlog.testing import Call, ScriptedModel


@tool
def look(thing: str) -> str:
    """Looks."""
    return f"a {thing} with the word hunter2"


def run(db, session, text="It is a naïve\0 answer, hunter2."):
    picture = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(picture, "PNG")
    agent = Agent(ScriptedModel([Call("look", {"thing": "box"}), text]), db=db, tools=[look])
    assert agent.run_sync("Look.", session=session, images=[picture.getvalue()]).text == text


def exported(db, sessions=None):
    stream = io.BytesIO()
    with turnlog.open(db) as log:
        log.export(stream, session=sessions)
    return stream.getvalue()


@pytest.fixture
def source(tmp_path):
    """A run, a fork taken in the middle of a call, and an imported session."""
    path = tmp_path / "source.db"
    run(path, "first")
    with turnlog.open(path) as log:
        delta = next(record for record in log.events("first") if record.type == "model.delta")
        log.fork("first", at=delta.seq, name="fork")
        log.import_(save(tmp_path / "claude", claude_story()))
    run(path, "fork")
    return path


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, db):
    if request.param == "sqlite":
        yield db
        return
    from support.postgres import fresh_database

    with fresh_database() as url:
        yield url


def take(db, data, tmp_path):
    (tmp_path / "export.jsonl").write_bytes(data)
    with turnlog.open(db, create=True) as log:
        result = log.import_(tmp_path / "export.jsonl")
        assert log.verify().problems == []
        return result


@pytest.mark.parametrize("upkeep", [False, True])
def test_it_comes_back_exactly(source, target, tmp_path, upkeep):
    with turnlog.open(source) as log:
        if upkeep:
            assert log.redact("hunter2").events and log.prune("0s").deltas
        head, usage = log.verify("fork").head, log.usage().total
    data = exported(source)
    assert (b"hunter2" in data) != upkeep
    assert take(target, data, tmp_path).sessions == ["first", "fork", "claude"]
    assert exported(target) == data
    assert take(target, data, tmp_path).events == 0
    with turnlog.open(target) as log:
        assert (log.verify("fork").head, log.usage().total) == (head, usage)
        assert log.import_(tmp_path / "claude").events == 0
        assert log.import_(save(tmp_path / "pi", pi_story())).changed == ["pi"]
        assert log.import_(save(tmp_path / "codex", codex_story())).changed == ["codex"]
    run(target, "fork")


def test_a_fork_brings_its_ancestors_only(source, db, tmp_path):
    assert take(db, exported(source, ["fork"]), tmp_path).sessions == ["first", "fork"]


def test_saving_it_another_way_does_no_harm(source, db, tmp_path):
    data = exported(source)
    lines = [json.dumps(json.loads(line)) for line in data.splitlines()]
    take(db, "\r\n\r\n".join(lines).encode("utf-8-sig"), tmp_path)
    assert exported(db) == data


def test_a_later_export_adds_the_rest_and_an_earlier_one_nothing(source, target, tmp_path):
    earlier = exported(source)
    take(target, earlier, tmp_path)
    with turnlog.open(source) as log:
        log.prune("0s")
    run(source, "first")
    assert take(target, exported(source), tmp_path).changed == ["first", "fork"]
    assert take(target, earlier, tmp_path).events == 0
    assert exported(target) == exported(source)


def without_line(data, word):
    lines = data.splitlines(keepends=True)
    lines.remove(next(line for line in lines if word in line))
    return b"".join(lines)


TAMPERINGS = {
    "text": (lambda data: data.replace(b"Look.", b"Leap."), "'first', event"),
    "time": (lambda data: data.replace(b'"time":1', b'"time":2', 1), "'first', event 1"),
    "name": (lambda data: data.replace(b'"claude"', b'"other"'), "'other', event 1"),
    "event": (lambda data: without_line(data, b"tool.finished"), "missing"),
    "delta": (lambda data: without_line(data, b"model.delta"), "missing"),
    "image": (lambda data: without_line(data, b'"type":"blob"'), "image"),
    "torn": (lambda data: data[:-100], "cut short"),
    "doubled": (lambda data: data + data, "damaged"),
    "newer": (lambda data: data.replace(b'"format":1', b'"format":2', 1), "upgrade turnlog"),
}


@pytest.mark.parametrize("kind", TAMPERINGS)
def test_a_tampered_export_is_refused_whole(source, log, db, tmp_path, kind):
    tamper, words = TAMPERINGS[kind]
    with pytest.raises(InputError, match=words):
        take(db, tamper(exported(source)), tmp_path)
    assert log.sessions() == []


def test_a_taken_name_refuses_it_whole(source, target, tmp_path):
    run(target, "claude")
    before = exported(target)
    with pytest.raises(InputError, match="'claude' is taken"):
        take(target, exported(source), tmp_path)
    assert exported(target) == before


def test_a_redaction_is_neither_undone_nor_half_applied(source, db, tmp_path):
    earlier = exported(source)
    take(db, earlier, tmp_path)
    with turnlog.open(source) as log:
        log.redact("hunter2")
    with pytest.raises(InputError, match="redacted"):
        take(db, exported(source), tmp_path)
    assert exported(db) == earlier
    assert take(source, earlier, tmp_path).events == 0
    assert b"hunter2" not in exported(source)


def test_a_refusal_stops_no_other_file_and_shows_in_the_exit_code(source, db, tmp_path):
    (tmp_path / "bad").write_bytes(exported(source)[:-100])
    done = cli.turnlog("import", tmp_path / "bad", tmp_path / "claude", "--db", db, code=2)
    assert "cut short" in done.stderr
    assert "claude" in done.stdout
