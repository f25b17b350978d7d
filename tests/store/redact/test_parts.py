"""A reply's own items are content like any other."""

import pytest

import turnlog
from support.runs import agent_for, assert_sound, logged
from support.server import MODELS, Raw, Reply, ScriptedServer, sse

SECRET = "hunter2-0123456789"


def holds_secret(db):
    files = [path for path in db.parent.glob("log.db*") if path.is_file()]
    return any(SECRET.encode() in path.read_bytes() for path in files)


def with_unknown_block(text):
    blocks = [{"type": "novel", "found": text}, {"type": "text", "text": "Found."}]
    return Raw(
        [
            sse({"type": "message_start", "message": {"content": blocks}}),
            sse({"type": "aside", "note": text}),
            sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        ]
    )


REPLIES = [
    *((m, Reply(f"It is {SECRET}.", reasoning="Hm.", signed=True)) for m in MODELS.values()),
    *((m, Reply("Found.", reasoning=f"It is {SECRET}.", signed=True)) for m in MODELS.values()),
    (MODELS["anthropic"], with_unknown_block(SECRET)),
]


@pytest.mark.parametrize(("model", "reply"), REPLIES)
@pytest.mark.parametrize("how", ["redact", "redact_session", "mask"])
async def test_a_secret_leaves_the_parts_too_and_the_session_goes_on(db, model, reply, how):
    with ScriptedServer([reply, "Hello."], strict=how != "mask") as server:
        agent = agent_for(server, db, model, api_key=SECRET if how == "mask" else "none")
        await agent.run("Find it.", session="s")
        if how != "mask":
            assert holds_secret(db)
            with turnlog.open(db) as log:
                log.redact(SECRET) if how == "redact" else log.redact_session("s")
        assert not holds_secret(db)
        assert (await agent.run("Hi", session="s")).text == "Hello."
    assert SECRET.encode() not in server.requests[1].data and server.refused == []
    assert_sound(db)


async def test_an_unknown_block_goes_back_and_an_unknown_event_is_only_kept(db):
    with ScriptedServer([with_unknown_block("gold"), "Hello."]) as server:
        for _ in range(2):
            await agent_for(server, db, MODELS["anthropic"]).run("Find it.", session="s")
    assert server.requests[1].messages[1]["content"][0] == {"type": "novel", "found": "gold"}
    assert b"aside" not in server.requests[1].data
    assert logged(db, "model.responded")[0].parts.other == ({"type": "aside", "note": "gold"},)
