import asyncio
from contextlib import closing

import pytest

from support.runs import agent_for, logged, said, types
from support.server import Call, Hold, Reply, until
from turnlog import InputError, QueueFullError
from turnlog.store.opening import connect


def prompts(db):
    return [added.text for added in logged(db, "input.added")]


@pytest.mark.parametrize(
    ("mode", "expected", "endings"),
    [
        ("collect", ["[Message 1]\nb\n\n[Message 2]\nc"], ["completed"] * 2),
        ("followup", ["b", "c"], ["completed"] * 3),
        ("steer", ["[Message 1]\nb\n\n[Message 2]\nc"], ["completed"]),
    ],
)
async def test_a_busy_session_takes_messages_by_their_mode(db, serve, mode, expected, endings):
    hold, results = Hold(), []
    server = serve([Reply("One.", hold=hold), "Two.", "Three."])

    def channel(session):
        return {"on_result": results.append}

    async with agent_for(server, db, channel=channel, debounce=0.05) as agent:
        await agent.send("s", "a")
        await until(hold.reached.is_set)
        for text in "bc":
            await agent.send("s", text, mode=mode)
        hold.release()
    assert prompts(db) == ["a", *expected]
    assert [result.status for result in results] == endings


async def test_an_interruption_aborts_the_run_and_is_answered(db, serve):
    hold = Hold()
    server = serve([Reply("One", hold=hold), "Stopped."])
    async with agent_for(server, db) as agent:
        await agent.send("s", "Count.")
        await until(hold.reached.is_set)
        await agent.send("s", "Stop.", mode="interrupt")
    assert [t for t in types(db) if t in ("run.aborted", "run.completed")] == [
        "run.aborted",
        "run.completed",
    ]
    assert said(server.requests[1].messages, "user") == ["Count.\n\nStop."]


@pytest.mark.parametrize("from_elsewhere", [False, True])
async def test_steering_is_logged_at_once_and_sent_after_the_batch(db, serve, from_elsewhere):
    release, seen = asyncio.Event(), []

    async def blocked() -> str:
        await release.wait()
        return "ok"

    server = serve([[Call("blocked"), Call("blocked")], "Done."])
    async with agent_for(server, db, tools=[blocked]) as agent:
        running = asyncio.create_task(agent.run("Go.", session="s", on_event=seen.append))
        await until(lambda: any(record.type == "tool.started" for record in seen))
        await (agent_for(server, db) if from_elsewhere else agent).steer("s", "Be quick.")
        await until(lambda: seen[-1].type == "input.queued")
        release.set()
        await running
    roles = [message["role"] for message in server.requests[1].messages]
    assert roles[-4:] == ["assistant", "tool", "tool", "user"]
    assert prompts(db) == ["Go.", "Be quick."] and len(logged(db, "run.started")) == 1


async def test_a_repeated_id_is_ignored_before_and_after_its_answer(db, serve):
    server = serve(["One."])
    async with agent_for(server, db) as agent:
        at_once = await asyncio.gather(*(agent.send("s", "Hi", id="m1") for _ in range(3)))
    assert at_once == [True, False, False]
    assert not await agent_for(server, db).send("s", "Hi", id="m1")
    assert prompts(db) == ["Hi"]


async def test_a_full_queue_refuses_the_new_message_and_keeps_the_old(db, serve):
    hold = Hold()
    server = serve([Reply("One.", hold=hold), "Two.", "Three."])
    async with agent_for(server, db, max_queued=2) as agent:
        await agent.send("s", "a")
        await until(hold.reached.is_set)
        for text in "bc":
            await agent.send("s", text, mode="followup")
        with pytest.raises(QueueFullError, match="2 messages waiting"):
            await agent.send("s", "d")
        with pytest.raises(InputError, match="unknown mode"):
            await agent.send("s", "e", mode="shout")
        hold.release()
    assert prompts(db) == ["a", "b", "c"]


async def test_messages_that_race_the_end_of_a_run_are_each_answered_once(db, serve):
    server = serve(lambda body: "Ok.")
    async with agent_for(server, db) as one, agent_for(server, db) as other:
        for number in range(60):
            await (one, other)[number % 2].send("s", str(number), mode="followup")
            await asyncio.sleep(number % 7 / 1000)
    assert prompts(db) == [str(number) for number in range(60)]
    assert types(db).count("run.completed") == 60


async def test_a_message_that_meets_a_maintenance_lock_is_answered_after_it(db, serve):
    server = serve(["Ok."])
    with closing(connect(db, "create")) as upkeep:
        release = upkeep.try_lock("s")
        async with agent_for(server, db) as agent:
            await agent.send("s", "Hi")
            await agent.idle()
            assert server.requests == []
            release()
            await until(lambda: server.requests)
    assert types(db)[-1] == "run.completed"
