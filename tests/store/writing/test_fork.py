import asyncio

import pytest

from support import logs
from support.logs import seqs
from turnlog import Agent, InputError, tool
from turnlog.testing import ScriptedModel


def test_a_fork_at_every_event_goes_on_and_repeats_nothing(db, log):
    logs.eventful(db)
    [parent] = log.sessions()
    ran = []

    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        ran.append(order)
        return "again"

    async def go_on(name, how):
        other = "scripted/other" if how == "run" else "scripted/model"
        model = ScriptedModel(lambda request: "Done.", name=other)
        agent = Agent(model, db=db, tools=[refund], yes=True, retry_delay=0)
        result = await (agent.run("And now?", session=name) if how == "run" else agent.resume(name))
        return result, model.requests

    for at in range(1, parent.seq + 1):
        for how in ("run", "resume"):
            fork = log.fork("eventful", at=at, name=f"{how}-{at}")
            assert (fork.status, fork.usage.calls, fork.forked_at) == ("forked", 0, at)
            assert log.messages(fork.session) == log.messages("eventful", at=at)
            result, requests = asyncio.run(go_on(fork.session, how))
            assert result.status == "completed" or (how == "resume" and at < 3)
            assert log.sessions(limit=1)[0].usage.calls == len(requests)
            assert log.check_replay(fork.session).identical
    assert ran == []
    assert log.sessions(search="eventful")[0].usage == parent.usage


def test_nothing_is_copied_and_the_parent_goes_its_own_way(db, log):
    logs.eventful(db)
    rows = "SELECT (SELECT count(*) FROM log_events) + (SELECT count(*) FROM log_deltas)"
    [(before,)] = logs.sql(db, rows)
    fork = log.fork("eventful")
    assert logs.sql(db, rows) == [(before + 1,)]
    assert fork.session == f"eventful-at-{before}"
    logs.run(db, "eventful", ["Only here."])
    assert "Only here." not in str(log.messages(fork.session))


def test_a_fork_of_a_fork_may_start_in_the_inherited_part(db, log):
    logs.eventful(db)
    log.fork("eventful", name="child")
    at = seqs(log, "eventful", "model.delta")[1]
    log.fork("child", at=at, name="grandchild")
    assert logs.run(db, "grandchild", ["Hello."]).status == "completed"
    assert [record.seq for record in log.events("grandchild")][: at + 2] == [*range(1, at + 3)]
    assert log.check_replay("grandchild").identical


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"at": 0}, "no event 0"),
        ({"at": 10**30}, "no event 1000"),
        ({"name": "eventful"}, "already a session"),
        ({"name": ""}, "printable"),
        ({"name": "a\x1b[2J"}, "printable"),
    ],
)
def test_a_bad_fork_changes_nothing(db, log, options, problem):
    logs.eventful(db)
    before = log.sessions()
    with pytest.raises(InputError, match=problem):
        log.fork("eventful", **options)
    assert log.sessions() == before
