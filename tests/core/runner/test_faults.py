"""Whatever a provider does, the log stays sound, each request is valid and no message is lost."""

import asyncio
import itertools
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnlog
from support.runs import agent_for, assert_sound, error, is_summary, logged
from support.server import Call, Hangup, Raw, Reply, ScriptedServer

REPLIES = {
    "text": Reply(["Some ", "words. " * 30]),
    "blank": Reply(" "),
    "signed": Reply("Thought.", reasoning="Hmm.", signed=True),
    "no usage": Reply("Free?", usage=None),
    "call": Reply(calls=[Call("fetch", {"size": 500})]),
    "batch": Reply("Two.", calls=[Call("fetch", {"size": n}, id="same") for n in (300, 900)]),
    "huge result": Reply(calls=[Call("fetch", {"size": 30_000}, id="a|b")]),
    "bad calls": Reply(calls=[Call("no such", id=""), Call("fetch", '{"size": ')]),
    "cut off": Reply(calls=[Call("fetch", '{"si')], finish="length"),
    "cut": Reply("Half", calls=[Call("fetch", '{"si')], cut=True),
    "error in stream": Reply("Half", error={"type": "overloaded_error", "message": "Overloaded"}),
    "empty": Raw(),
    "garbage": Raw([b"data: {not json\n\n"]),
    "hangup": Hangup(),
    "rate limit": error(429, "Rate limit reached"),
    "auth": error(401, "Invalid API key"),
    "overflow": error(400, "Your input exceeds the context window of this model."),
    "no thinking": error(400, "this model does not support thinking"),
    "bad signature": error(400, "Invalid `signature` in `thinking` block"),
    "bad image": error(400, "Could not process image"),
    "bad request": error(400, "Unsupported parameter: seed"),
}


def fetch(size: int) -> str:
    return "x" * size


@pytest.fixture(scope="module")
def server():
    with ScriptedServer(window=1500) as shared:
        yield shared


@settings(max_examples=100)
@given(
    names=st.lists(st.sampled_from(sorted(REPLIES)), min_size=3, max_size=30),
    window=st.sampled_from([None, 1500, 4000]),
    abort_at=st.none() | st.integers(4, 120),
)
def test_any_mix_of_faults_leaves_a_sound_log_and_a_usable_session(server, names, window, abort_at):
    script = iter(names)
    server.script = lambda body: REPLIES[next(script, "text")]
    server.refused.clear()

    async def converse(db):
        options = {"context_window": window, "fallbacks": ["openai/other"], "thinking": "high"}
        async with agent_for(server, db, tools=[fetch], max_retries=1, **options) as agent:

            async def abort(record):
                if record.seq == abort_at:
                    await agent.abort("s")

            for turn in range(4):
                await agent.run(f"Question {turn}. " * 40, session="s", on_event=abort)
            server.script = lambda body: "Fine."
            return await agent.run("And now?", session="s")

    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "log.db")
        assert asyncio.run(converse(db)).text == "Fine."
        assert server.refused == []
        assert_sound(db)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 1200), st.integers(0, 3), st.booleans()), min_size=8))
def test_each_message_is_in_the_context_or_reached_the_summary_that_is(server, turns):
    """This summariser keeps every label that it reads, so a lost label is a lost message."""
    numbers, batches = itertools.count(), []

    def label():
        return f"#{next(numbers)}#"

    def script(body):
        if is_summary(body):
            return "".join(dict.fromkeys(re.findall(r"#\d+#", str(body["messages"])))) or "None."
        if batches and (calls := batches.pop()):
            return Reply(label(), calls=[Call("labelled")] * calls)
        return label()

    def labelled() -> str:
        return label() + "x" * 300

    async def converse(db):
        async with agent_for(server, db, tools=[labelled], context_window=1500) as agent:
            for size, calls, compact in turns:
                batches.append(calls)
                (await agent.run(label() + "\ny" * (size // 2), session="s")).raise_for_status()
                if compact:
                    await agent.compact("s")
            await agent.compact("s")

    server.script = script
    server.refused.clear()
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "log.db")
        asyncio.run(converse(db))
        with turnlog.open(db) as log:
            kept = set(re.findall(r"#(\d+)#", str(log.messages("s"))))
        assert logged(db, "compaction.finished") and server.refused == []
        assert kept == set(map(str, range(next(numbers))))
        assert_sound(db)
