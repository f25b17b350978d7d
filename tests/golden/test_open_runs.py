"""Runs that a release left waiting, or was killed in, go on; and its decisions are still ours."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import turnlog
from golden.agents import BASH_WORKSPACE, CLAUDE, MODEL, Verdict, obliging, shop
from support import cli
from support.runs import logged, said
from support.server import ScriptedServer


def assert_as_reported(release, db, *, statuses):
    """The log verifies, and replays with exactly the gaps that the release itself reported."""
    reported = json.loads((release / "reported.json").read_bytes())[db.name]
    with turnlog.open(db) as log:
        verified = log.verify(head=reported["head"])
        assert verified.ok, verified.problems
        found = {row.session: row.status for row in log.sessions()}
        assert found.keys() >= reported["sessions"].keys()
        for name, status in found.items():
            then = reported["sessions"].get(name, {"unchecked": {}})
            check = log.check_replay(name)
            assert (check.identical, check.unchecked) == (True, then["unchecked"]), (name, check)
            assert not statuses or status == then["status"], name


def test_each_log_replays_as_it_did_in_the_release(release):
    for db in Path(__file__).parent.glob("format-*.sqlite"):
        shutil.copy(db, release)
    names = json.loads((release / "reported.json").read_bytes())
    assert names.keys() >= {"format-1.sqlite", "recordings.sqlite", "runs.sqlite"}
    for name in names:
        assert_as_reported(release, release / name, statuses=True)


@pytest.fixture
def db(release):
    yield release / "runs.sqlite"
    assert_as_reported(release, release / "runs.sqlite", statuses=False)


@pytest.fixture
def server():
    with ScriptedServer(obliging) as server:
        yield server
    assert server.refused == []


@pytest.fixture
def agent(db, server, release):
    return lambda **options: shop(db, server.url, release / "effects.txt", **options)


@pytest.fixture
def effects(release):
    """For each call that had an effect, in the release or since: its tool, and how often."""

    def of(session):
        lines = Counter((release / "effects.txt").read_text().splitlines())
        return [(line.split()[1], n) for line, n in lines.items() if line.split()[0] == session]

    return of


def prompts(db, session):
    return [added.text for added in logged(db, "input.added", session)]


def outcomes(db, session):
    return [finished.outcome for finished in logged(db, "tool.finished", session)]


@pytest.mark.parametrize(
    ("session", "options"),
    [
        ("waits", {}),
        ("waits-anthropic", {"model": CLAUDE, "thinking": "low", "context_window": None}),
    ],
)
async def test_a_waiting_call_runs_once_when_approved(agent, effects, server, session, options):
    waiting = await agent(**options).resume(session)
    assert (waiting.status, [call.name for call in waiting.pending]) == ("waiting", ["refund"])
    assert effects(session) == []
    for _ in range(2):
        assert (await agent(**options).resume(session, approve=True)).text == "Done."
    assert effects(session) == [("refund", 1)]
    [request] = server.requests
    assert ("I should." in str(request.messages)) == ("thinking" in options)


async def test_a_waiting_call_can_be_denied(agent, effects, db):
    assert (await agent().resume("waits", approve=False)).text == "Done."
    assert (effects("waits"), outcomes(db, "waits")) == ([], ["denied"])


async def test_a_waiting_run_gives_its_typed_answer(agent):
    result = await agent().resume("waits-typed", approve=True, output_type=Verdict)
    assert result.output == Verdict(late=True)


async def test_prompts_behind_a_waiting_call_are_answered_once(agent, effects, db):
    await agent().resume("waits-queued", approve=True)
    await agent().recover()
    assert prompts(db, "waits-queued") == ["Call refund.", "Are you there?", "And then?"]
    assert len(logged(db, "run.completed", "waits-queued")) == 2
    assert effects("waits-queued") == [("refund", 1)]


@pytest.mark.parametrize("through", ["the command line", "Python"])
async def test_a_waiting_command_runs_once_in_its_folder(
    db, server, tmp_path, monkeypatch, through
):
    monkeypatch.setenv("LEDGER", str(ledger := tmp_path / "ledger"))
    monkeypatch.chdir(tmp_path)
    here = {"workspace": BASH_WORKSPACE, "tools": turnlog.builtin_tools(BASH_WORKSPACE)}
    for _ in range(2):
        if through == "Python":
            agent = turnlog.Agent(MODEL, db=db, api_base=server.url, **here)
            text = (await agent.resume("waits-bash", approve=True)).text
        else:
            options = ("--approve", "--db", db, "--api-base", server.url)
            text = cli.turnlog_json("resume", "waits-bash", *options)["text"]
        assert text == "Done."
    assert ledger.read_text() == f"{BASH_WORKSPACE}\n"


# Where each was killed; then the outcomes of its tool calls, and their effects.
KILLED = {
    "killed-streaming": ("model.delta", [], []),
    "killed-retrying": ("attempt.started", [], []),
    "killed-compacting": ("model.delta", [], []),
    "killed-idempotent": ("tool.started", ["ok"], [("track", 2)]),
    "killed-unsafe": ("tool.started", ["unknown"], [("ship", 1)]),
    "killed-delegating": ("tool.started", ["ok"], []),
    "killed-with-inbox": ("model.delta", ["ok"], [("ship", 1)]),
}


@pytest.mark.parametrize("through", ["resume", "recover"])
async def test_killed_runs_go_on(agent, effects, db, through):
    with turnlog.open(db) as log:
        for session, (last, *_) in KILLED.items():
            assert list(log.events(session))[-1].type == last, session
    for _ in range(2):
        async with agent() as again:
            if through == "recover":
                await again.recover()
                continue
            for session in KILLED:
                assert (await again.resume(session)).text == "Done.", session

    with turnlog.open(db) as log:
        statuses = {row.session: row.status for row in log.sessions()}
        for session, (_, *expected) in KILLED.items():
            assert [outcomes(db, session), effects(session)] == expected, session
            assert statuses[session] == "completed", session
            assert said(log.messages(session), "assistant")[-1] == "Done.", session
    assert "interrupted" not in statuses.values()  # the sub-agent's run included
    assert {statuses[name] for name in statuses if name.startswith("waits")} == {"waiting"}
    assert prompts(db, "killed-with-inbox") == ["Hello.", "One.", "Call ship."]
    assert len(logged(db, "compaction.finished", "killed-compacting")) == 1


def test_a_killed_run_goes_on_from_the_command_line(db, server):
    options = ("--db", db, "--api-base", server.url, "--tools", "none")
    result = cli.turnlog_json("resume", "killed-streaming", *options)
    assert (result["status"], result["text"]) == ("completed", "Done.")


@pytest.mark.parametrize("session", ["steered-aborted", "steered-aborted-killed"])
async def test_what_steered_an_aborted_run_reaches_the_model_once(agent, effects, server, session):
    assert (await agent().run("And now?", session=session)).text == "Done."
    assert str(server.requests[-1].messages).count("Use the blue box.") == 1
    assert effects(session) == [("ship", 1)]
