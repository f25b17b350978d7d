import pytest

from support import logs
from support.logs import seqs
from support.runs import agent_for
from support.server import Call as WireCall
from support.server import Error, ScriptedServer
from turnlog import InputError
from turnlog.testing import Call, Fail, Reply, ScriptedModel


def names(log, **filters):
    return [info.session for info in log.sessions(**filters)]


def changes(log, session, call):
    return [(c.change, c.part, c.name, c.event) for c in log.request_diff(session, call).changes]


def test_sessions_have_a_status_and_their_own_usage(db, log):
    result = logs.eventful(db, "completed")
    logs.run(db, "failed", [Fail("auth")])
    logs.run(db, "waiting", [Call("refund", {"order": "7"})])
    logs.stopped(db, "aborted", [Call("hang")], "tool.started", "abort")
    logs.stopped(db, "interrupted", [Call("hang")], "tool.started", "crash")
    log.fork("waiting", name="forked")
    listed = log.sessions()
    assert names(log) == ["forked", "interrupted", "aborted", "waiting", "failed", "completed"]
    assert [info.status for info in listed] == names(log)
    assert (listed[-1].usage, listed[-1].failures) == (result.usage, 1)
    assert (listed[-2].cause, listed[-2].usage.cost) == ("auth", None)
    assert names(log, status="Waiting") == ["waiting"] and names(log, limit=2) == names(log)[:2]
    log.prune("0s")
    assert names(log) == [info.session for info in listed]


def test_search_and_filters(db, log):
    logs.run(db, "Alpha", ['Ça coûte 100% "net"\nou_pas'], tags=["night"])
    logs.run(db, "beta", [Call("look_up", {"order": "X-99"}), "1000"], name="scripted/large")
    for text in ("alph", "ÇA COÛTE", "100%", '"net"\nou', "u_p"):
        assert names(log, search=text) == ["Alpha"]
    assert names(log, search="x-99") == ["beta"]
    for stored_but_never_said in ("usage", "finish", "_%", "èa", "\ud800"):
        assert names(log, search=stored_but_never_said) == []
    assert names(log, tag="night") == ["Alpha"] and names(log, model="LARGE") == ["beta"]


def test_events_are_filtered_by_type_and_run(db, log):
    first = logs.eventful(db)
    second = logs.run(db, "eventful", ["Bye."])
    everything = list(log.events("eventful"))
    assert [record.seq for record in everything] == [*range(1, len(everything) + 1)]
    for types in (
        "tool",
        "TOOL.*",
        "tool.started, tool.finished",
        ["tool.started", "tool.finished"],
    ):
        found = list(log.events("eventful", types=types))
        assert found == [record for record in everything if record.type.startswith("tool.")]
    by_run = [list(log.events("eventful", run=result.run[:8])) for result in (first, second)]
    assert by_run[0] + by_run[1] == everything
    with pytest.raises(InputError, match="several runs"):
        log.events("eventful", run="")


def test_show_in_mid_stream_and_mid_batch(db, log):
    logs.eventful(db)
    at = seqs(log, "eventful", "model.delta")[1]
    shown = log.show("eventful", at=at)
    assert (shown.state, shown.partial["content"], shown.pruned) == ("prompting", "Let me", False)
    assert (shown.sources, shown.messages) == ([None, 3], log.request("eventful", 1)["messages"])
    batch = log.show("eventful", at=seqs(log, "eventful", "tool.finished")[0]).open_calls
    assert sorted(call.result is None for call in batch) == [False, True]
    asking = log.show("eventful", at=seqs(log, "eventful", "approval.requested")[0])
    assert (asking.state, asking.open_calls[0].status) == ("waiting", "waiting")
    log.prune("0s")
    assert (log.show("eventful", at=at).partial, log.show("eventful", at=at).pruned) == (None, True)
    [failed] = seqs(log, "eventful", "model.failed")
    assert log.show("eventful", at=failed).partial["content"] == "Let me look"


def test_each_request_is_what_the_server_got(db, log):
    with ScriptedServer([Error(500), WireCall("look_up", {"order": "7"}), "Shipped."]) as server:
        agent_for(server, db, tools=logs.TOOLS, system="Be brief.").run_sync("Go.", session="s")
    for call, received in enumerate(server.requests, 1):
        request = log.request("s", call)
        assert (request["messages"], request["tools"]) == (
            received.messages,
            received.body["tools"],
        )
    assert log.request("s") == log.request("s", 3)


def test_a_diff_names_the_event_behind_each_change(db, log):
    spare = ScriptedModel(["Done."], name="scripted/spare")
    script = [Reply("", [Call("look_up", {"order": "7"})], "Hm."), Fail("bad_request")]
    logs.run(db, "s", script, fallbacks=[spare], system="One.")
    logs.run(db, "s", ["Yes."], name=spare.name, system="Two.", temperature=1, tools=logs.TOOLS[1:])
    assert log.request_diff("s", 1).against is None
    assert changes(log, "s", 2) == [
        ("added", "message", "assistant", "model.responded"),
        ("added", "message", "tool", "tool.finished"),
    ]
    assert changes(log, "s", 3) == [
        ("changed", "model", "", "attempt.started"),
        ("changed", "message", "assistant", "repair.applied"),
    ]
    assert changes(log, "s", 4) == [
        ("added", "message", "assistant", "model.responded"),
        ("added", "param", "temperature", "run.started"),
        ("removed", "tool", "look_up", "prompt.built"),
        ("changed", "system", "identity", "prompt.built"),
        ("added", "message", "user", "input.added"),
    ]


def test_a_diff_shows_a_repair_apart_from_the_message_that_it_mended(db, log):
    logs.run(db, "s", [Call("look_up", "{broken"), "Sorry."])
    reply, result, repair = log.request_diff("s", 2).changes
    assert (reply.change, result.change, repair.change) == ("added", "added", "changed")
    assert (repair.source, repair.before) == (reply.seq, reply.after)
    assert reply.after.endswith("{broken") and repair.after.endswith("look_up {}")


def test_a_diff_looks_past_a_summarys_request(db, log):
    logs.compacted(db)
    purposes = [r.event.purpose for r in log.events("compacted", types="model.requested")]
    summary = purposes.index("summary") + 1
    answer = purposes.index("answer", summary) + 1
    assert log.request_diff("compacted", summary).against == summary - 1
    assert {change[3] for change in changes(log, "compacted", summary)} == {"compaction.started"}
    assert log.request_diff("compacted", answer).against == summary - 1
    removed = [change for change in changes(log, "compacted", answer) if change[0] == "removed"]
    assert removed and {change[3] for change in removed} == {"compaction.finished"}


async def test_a_stream_also_calls_the_callers_on_event(db):
    seen = []
    stream = logs.agent(db, ["Hello."]).stream("Go.", on_event=seen.append)
    assert [record async for record in stream] == seen != []


def test_one_step_is_a_script_too(db):
    assert logs.run(db, "s", "Hello.").text == "Hello."
