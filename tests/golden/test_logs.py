"""A log that a release wrote opens, whole, and can be worked on."""

import json
import shutil
from pathlib import Path

import pytest

import turnlog
from golden.reading import read_all
from support.runs import agent_for, assert_sound
from support.server import ScriptedServer
from turnlog.store.schema import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def expected(request, db):
    golden = Path(__file__).with_name(f"format-{request.param}.sqlite")
    shutil.copyfile(golden, db)
    return json.loads(golden.with_suffix(".json").read_bytes())


def as_of(old, new):
    """`new` without the fields that were added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_of(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_of, old, new))
    return pytest.approx(new) if isinstance(new, float) else new


def test_it_says_what_it_said(db, expected):
    assert as_of(expected, read_all(db)) == expected
    assert_sound(db)


def test_its_projections_are_rebuilt_the_same(db, expected):
    with turnlog.open(db) as log:
        log.rebuild()
    assert as_of(expected, read_all(db)) == expected


def test_it_moves_to_another_database(db, expected, tmp_path):
    with turnlog.open(db) as log, turnlog.open(tmp_path / "new.db", create=True) as new:
        log.export(tmp_path / "log.jsonl")
        new.import_(tmp_path / "log.jsonl")
    assert as_of(expected, read_all(tmp_path / "new.db")) == expected
    assert_sound(tmp_path / "new.db")


async def test_each_of_its_sessions_goes_on(db, expected):
    refunds = []

    @turnlog.tool(approval=True)
    def refund(order: int) -> None:
        refunds.append(order)

    with turnlog.open(db) as log, ScriptedServer(lambda body: "Hello.") as server:
        async with agent_for(server, db, tools=[refund]) as agent:
            assert (await agent.resume("interrupted")).text == "Hello."
            assert (await agent.resume("waiting", approve=True)).text == "Hello."
            for row in log.sessions():
                assert (await agent.run("And now?", session=row.session)).text == "Hello."
        assert log.verify(head=expected["head"]).ok
    assert (refunds, server.refused) == ([7], [])
    assert_sound(db)
