import asyncio
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import turnlog
from support import strict
from support.runs import agent_for, assert_sound, logged, rules, said
from support.server import Call, Hold, Reply, until
from turnlog.core.policy.repair import RULES
from turnlog.core.policy.repair.scope import Scope
from turnlog.projections.session import folds
from turnlog.projections.session.state import SessionState
from turnlog.testing import ScriptedModel


def user(text):
    return {"role": "user", "content": text}


def calling(*ids, text=None, arguments="{}", name="look"):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": call_id, "type": "function", "function": function} for call_id in ids]
    return {"role": "assistant", "content": text, "tool_calls": calls}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def writer():
    written = []

    def write(path: str, content: str = "") -> str:
        written.append(content)
        return f"wrote {content}"

    return write, written


async def test_results_are_paired_with_their_calls(db, serve):
    history = [
        user("Go."),
        result("nobody", "orphan"),
        calling("a", "b", "c"),
        result("b", "B"),
        result("b", "B again"),
        user("Well?"),
        {"role": "assistant", "content": "Wait."},
        result("a", "late A"),
    ]
    server = serve(["Done."])
    await agent_for(server, db).run("Go on.", session="s", history=history)
    late, kept, missing = said(server.requests[0].messages, "tool")
    assert (late, kept) == ("late A", "B") and "unknown" in missing
    assert rules(db) == ["orphan_result", "duplicate_result", "displaced_result", "missing_result"]


async def test_reused_call_ids_keep_their_results_and_get_stable_ids(db, serve):
    write, written = writer()
    turns = [Call("write", {"path": "f", "content": text}, id="exec_0") for text in "123"]
    server = serve([*turns, "Done."])
    await agent_for(server, db, tools=[write]).run("Go.", session="s")
    before, last = (request.messages for request in server.requests[-2:])
    assert written == ["1", "2", "3"]
    assert said(last, "tool") == ["wrote 1", "wrote 2", "wrote 3"]
    assert last[: len(before)] == before


async def test_arguments_cut_off_by_the_output_limit_never_run(db, serve):
    write, written = writer()
    half = Call("write", '{"path": "f", "content": "half of')
    server = serve([Reply(calls=[half], finish="length"), "Sorry."])
    await agent_for(server, db, tools=[write]).run("Go.", session="s")
    assert written == [] and "cut off" in said(server.requests[1].messages, "tool")[0]


async def test_an_abort_inside_arguments_leaves_no_broken_call(db, serve):
    write, written = writer()
    server = serve([Reply(calls=[Call("write", '{"path": "a')], hold=Hold()), "Hello."])
    seen = []
    async with agent_for(server, db, tools=[write]) as agent:
        running = asyncio.create_task(agent.run("Write.", session="s", on_event=seen.append))
        await until(lambda: any(getattr(r.event, "text", "") == '{"path": "a' for r in seen))
        await agent.abort("s")
        assert (await running).status == "aborted"
        assert (await agent.run("Hello?", session="s")).text == "Hello."
    assert written == [] and said(server.requests[1].messages, "assistant") == []
    assert logged(db, "model.failed")[0].calls[0].arguments == '{"path": "a'
    assert rules(db) == ["unfinished_reply", "consecutive_turns"]


async def test_a_blank_reply_does_not_wedge_the_session(db, serve):
    server = serve([Reply(" \n", finish="length"), "Hello."])
    for _ in range(2):
        last = await agent_for(server, db).run("Hello?", session="s")
    assert last.text == "Hello." and "empty_message" in rules(db)


IDS = st.sampled_from(["a", "b", "c", "", "call|with|bars", "x" * 50])
TEXTS = st.sampled_from(["", " ", "word", "nul\0", None])
MESSAGES = st.one_of(
    st.builds(user, TEXTS),
    st.builds(lambda text: {"role": "assistant", "content": text}, TEXTS),
    st.builds(
        lambda ids, **rest: calling(*ids, **rest),
        st.lists(IDS, min_size=1, max_size=3),
        text=TEXTS,
        arguments=st.sampled_from(["{}", "", '{"a": ', "[]"]),
        name=st.sampled_from(["look", "", "a.b c"]),
    ),
    st.builds(result, IDS, TEXTS),
)


@settings(max_examples=150)
@given(st.lists(MESSAGES, max_size=10))
def test_any_history_is_made_valid_and_repair_is_idempotent(history):
    history = [
        {**message, "content": f"said {at}."} if message == user("word") else message
        for at, message in enumerate(history)
    ]
    model = ScriptedModel(["Done."])
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "log.db")
        turnlog.Agent(model, db=db).run_sync("Go.", session="s", history=history)
        assert_sound(db)
        state = SessionState()
        with turnlog.open(db) as log:
            for record in log.events("s", deltas=False):
                folds.apply(state, record.event, record.seq, record.time)

    [request] = model.requests
    assert list(strict.problems(request, model.name, list(strict.openai_turns(request)))) == []
    spoken = "".join(said(request["messages"], "user"))
    assert all(text in spoken for text in said(history, "user") if text and "said" in text)
    everything = Scope(state, state.context.entries, None, frozenset())
    assert [repair for rule in RULES for repair in rule(everything)] == []
