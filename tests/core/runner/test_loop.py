import asyncio
import logging
import sqlite3
import subprocess
import sys
import threading
from contextlib import aclosing, closing

import pytest

import turnlog
from support.runs import MODEL, agent_for, error, logged, records, rules, said, types
from support.server import Call, Hold, Raw, Reply, Usage, sse, until
from turnlog import InputError, ModelSettings, RunError, tool
from turnlog.testing import Fail, ScriptedModel

TRANSPORTS = pytest.mark.parametrize("transport", ["direct", "litellm"])


@tool
def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


@TRANSPORTS
async def test_a_run_logs_every_delta_and_tool_call(db, serve, transport):
    asking = Reply(reasoning=["Hm", "m."], calls=[Call("add", ['{"a":1,', '"b":2}'])])
    server = serve([asking, Reply(["It is ", "3."])])
    result = await agent_for(server, db, tools=[add], transport=transport).run("1+2?", session="s")

    assert (result.status, result.text, result.attempts) == ("completed", "It is 3.", 1)
    assert [(r.type, r.state) for r in records(db) if r.type != "model.delta"] == [
        ("run.started", "preparing"),
        ("prompt.built", "preparing"),
        ("input.added", "preparing"),
        ("model.requested", "prompting"),
        ("model.responded", "tooling"),
        ("tool.started", "tooling"),
        ("tool.finished", "preparing"),
        ("model.requested", "prompting"),
        ("model.responded", "preparing"),
        ("run.completed", "idle"),
    ]
    assert [(d.kind, d.text) for d in logged(db, "model.delta") if d.text] == [
        ("reasoning", "Hm"),
        ("reasoning", "m."),
        ("tool_call", '{"a":1,'),
        ("tool_call", '"b":2}'),
        ("text", "It is "),
        ("text", "3."),
    ]
    assert [record.seq for record in records(db)] == list(range(1, len(records(db)) + 1))


@TRANSPORTS
async def test_each_request_is_rebuilt_as_the_server_received_it(db, serve, transport):
    calls = [Call("add", {"a": 1, "b": 2}, id="x"), Call("add", '{"a": ', id="x")]
    server = serve([Reply("Adding.", calls=calls), error(500, "oops"), "Three.", "Bye."])
    agent = agent_for(server, db, tools=[add], system="Be brief.", transport=transport)
    await agent.run("1+2?", session="s")
    await agent.run("Thanks.", session="s")

    assert len(server.requests) == 4
    with turnlog.open(db) as log:
        for number, received in enumerate(server.requests, 1):
            rebuilt = log.request("s", number)
            assert rebuilt["messages"] == received.messages
            assert rebuilt["tools"] == received.body["tools"]


async def test_parallel_calls_overlap_and_their_results_keep_call_order(db, serve):
    second_ran = threading.Event()

    def first() -> str:
        return f"first {second_ran.wait(10)}"

    async def second() -> str:
        asyncio.get_running_loop().call_later(0.05, second_ran.set)
        return "second"

    server = serve([[Call("first"), Call("second")], "Done."])
    await agent_for(server, db, tools=[first, second]).run("Go.", session="s")
    assert [event.name for event in logged(db, "tool.finished")] == ["second", "first"]
    assert said(server.requests[1].messages, "tool") == ["first True", "second"]


async def test_a_bad_call_is_an_error_result_for_the_model(db, serve):
    def broken() -> str:
        raise KeyError("no such order")

    calls = [Call("missing"), Call("add", {"a": "x"}), Call("broken"), Call("add", "[1]")]
    server = serve([calls, "Sorry."])
    result = await agent_for(server, db, tools=[add, broken]).run("Go.", session="s")
    assert result.status == "completed"
    outcomes = {event.index: event.outcome for event in logged(db, "tool.finished")}
    assert outcomes == {0: "invalid", 1: "invalid", 2: "error", 3: "invalid"}
    unknown, _, raised, _ = said(server.requests[1].messages, "tool")
    assert "add, broken" in unknown and "no such order" in raised


async def test_nothing_is_shown_or_done_before_its_commit(db, serve):
    def count(event_type):
        with closing(sqlite3.connect(db)) as other:
            sql = "SELECT count(*) FROM events WHERE type = ?"
            return other.execute(sql, [event_type]).fetchone()[0]

    seen = []

    def look() -> str:
        seen.append(("tool", count("tool.started")))
        return "ok"

    def script(body):
        seen.append(("request", count("model.requested")))
        return Call("look") if len(seen) == 1 else Reply(["a ", "b ", "c"], delay=0.01)

    shown = []
    await agent_for(serve(script), db, tools=[look]).run(
        "Go.", on_partial_reply=lambda text: shown.append(count("model.delta"))
    )
    assert seen == [("request", 1), ("tool", 1), ("request", 2)]
    assert len(shown) == 3 and all(stored >= n + 2 for n, stored in enumerate(shown, 1))


async def test_parameters_are_logged_and_credentials_are_not(db, serve):
    key, token = "sk-live-0123456789abcdef", "proxy-token-9876543210"
    server = serve([error(401, f"Incorrect API key provided: {key}")])
    agent = agent_for(
        server, db, api_key=key, headers={"X-Auth": token}, temperature=0.5, params={"seed": 7}
    )
    result = await agent.run(f"Is {token} mine?", session="s")
    [received] = server.requests
    assert (received.key, received.headers["x-auth"]) == (key, token)
    assert logged(db, "model.requested")[0].params == {"seed": 7, "temperature": 0.5}
    assert result.error.cause == "auth" and key not in result.error.message
    stored = b"".join(path.read_bytes() for path in db.parent.glob("log.db*") if path.is_file())
    assert key.encode() not in stored and token.encode() not in stored


async def test_history_starts_a_session_and_costs_nothing(db, serve):
    history = [
        {"role": "system", "content": "Speak French."},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Bonjour"},
    ]
    server = serve(["Au revoir"])
    agent = agent_for(server, db)
    result = await agent.run("Bye", session="s", history=history)
    assert server.requests[0].messages == [*history, {"role": "user", "content": "Bye"}]
    assert result.usage.calls == 1
    with pytest.raises(InputError, match="needs a new session"):
        await agent.run("Again", session="s", history=history)


@TRANSPORTS
async def test_cache_reads_and_writes_are_priced_once(db, serve, transport):
    usage = Usage(input=1200, output=100, cache_read=500, cache_write=300)
    prices = {MODEL: ModelSettings(input=10, output=50, cache_read=1, cache_write=20)}
    agent = agent_for(serve([Reply("Hi", usage=usage)]), db, models=prices, transport=transport)
    spent = (await agent.run("Hi", session="s")).usage
    assert (spent.input, spent.cache_read, spent.cache_write) == (1200, 500, 300)
    assert spent.cost == pytest.approx((12_000 + 5_000 + 500 + 6_000) / 1e6)
    [response] = logged(db, "model.responded")
    assert response.raw_usage["prompt_tokens"] == 2000 and response.rates.cache_write == 20


async def test_unknown_usage_and_unknown_prices_are_not_zero(db, serve):
    server = serve([Reply(calls=[Call("add", {"a": 1, "b": 1})], usage=None), "Two."])
    usage = (await agent_for(server, db, tools=[add]).run("Go.")).usage
    assert (usage.calls, usage.unreported_calls, usage.unpriced_calls) == (2, 1, 1)
    assert usage.cost is None


async def test_nul_bytes_stay_in_the_log_and_leave_the_request(db, serve):
    def binary() -> str:
        return "a\0b"

    server = serve([Reply("x\0y", calls=[Call("binary")]), "Done."])
    await agent_for(server, db, tools=[binary]).run("p\0q", session="s")
    assert logged(db, "tool.finished")[0].text == "a\0b"
    assert logged(db, "model.delta")[0].text == "x\0y"
    assert said(server.requests[1].messages, "tool") == ["a␀b"]


@TRANSPORTS
async def test_lone_surrogates_break_nothing_and_a_split_emoji_is_rejoined(db, serve, transport):
    def odd() -> str:
        return "name\udc81"

    server = serve([Call("odd"), Reply(["Hi \ud83d", "\ude00", " \udc81"])])
    agent = agent_for(server, db, tools=[odd], transport=transport)
    result = await agent.run("\udc81?", session="s")
    assert result.text == "Hi 😀 \ufffd"
    assert said(server.requests[1].messages, "tool") == ["name\ufffd"]
    assert said(server.requests[1].messages, "user") == ["\ufffd?"]


async def test_a_failed_run_is_a_result_and_its_prompt_is_kept(db, serve):
    server = serve([error(400, "Unsupported parameter: seed"), "Both answered."])
    agent = agent_for(server, db)
    result = await agent.run("First.", session="s")
    assert (result.status, result.error.cause) == ("failed", "bad_request")
    with pytest.raises(RunError, match="Unsupported parameter: seed"):
        result.raise_for_status()
    await agent.run("Second.", session="s")
    assert said(server.requests[1].messages, "user") == ["First.\n\nSecond."]
    assert rules(db) == ["consecutive_turns"]


async def test_a_stream_that_ends_early_is_no_answer(db, serve):
    half = sse({"choices": [{"index": 0, "delta": {"content": "Half"}}]})
    server = serve([Raw([half]), Raw()])
    result = await agent_for(server, db, max_retries=1).run("Go.", session="s")
    assert (result.status, result.error.cause, result.text) == ("failed", "stream_cut", "")
    assert [failure.text for failure in logged(db, "model.failed")] == ["Half", ""]


async def test_the_system_prompt_is_logged_only_when_it_changes(db, serve, tmp_path):
    workspace = tmp_path / "work"
    workspace.mkdir()
    (workspace / "AGENTS.md").write_text("Use tabs.")
    server = serve(["1", "2", "3"])
    for text in (None, None, "Use spaces."):
        if text:
            (workspace / "AGENTS.md").write_text(text)
        await agent_for(server, db, workspace=workspace, tools=[add]).run("Hi", session="s")
    first, second, third = (request.messages[0] for request in server.requests)
    assert first == second and "Use spaces." in third["content"]
    assert [built.tools is None for built in logged(db, "prompt.built")] == [False, True]


async def test_stream_yields_exactly_the_log(db, serve):
    server = serve([Call("add", {"a": 1, "b": 2}), Reply(["a", "b"])])
    streamed = [r async for r in agent_for(server, db, tools=[add]).stream("Go.", session="s")]
    assert streamed == records(db)


async def test_closing_a_stream_aborts_its_run(db, serve):
    server = serve([Reply("Once upon", hold=Hold())])
    async with aclosing(agent_for(server, db).stream("Go.", session="s")) as stream:
        async for record in stream:
            if record.type == "model.delta":
                break
    assert types(db)[-3:] == ["run.stopping", "model.failed", "run.aborted"]
    await until(lambda: server.open_streams == 0)


def test_run_sync_can_be_called_again(db):
    agent = turnlog.Agent(ScriptedModel(["One.", "Two."]), db=db)
    assert [agent.run_sync("Hi", session="s").text for _ in range(2)] == ["One.", "Two."]


@pytest.mark.parametrize(
    ("options", "prompt", "complaint"),
    [
        ({}, "  ", "the prompt is empty"),
        ({"max_turns": 0}, "Hi", "max_turns must be"),
        ({"params": {"api_key": "x"}}, "Hi", "cannot be a model parameter"),
        ({"max_cost": 1}, "Hi", "max_cost needs a price"),
        ({"key_env": ["NO_SUCH_KEY"]}, "Hi", "NO_SUCH_KEY is not set"),
        ({"tools": [add, tool(name="add")(lambda: 1)]}, "Hi", "two tools are named"),
    ],
)
async def test_bad_input_is_named_and_logs_nothing(db, serve, options, prompt, complaint):
    with pytest.raises(InputError, match=complaint):
        await agent_for(serve([]), db, **options).run(prompt, session="s")
    with turnlog.open(db, create=True) as log, pytest.raises(InputError, match="no session"):
        log.messages("s")


async def test_diagnostics_name_the_session_and_run_but_no_content(db, serve, caplog):
    caplog.set_level(logging.DEBUG, "turnlog")
    result = await agent_for(serve([error(500, "x"), "Hi"]), db).run("private", session="s")
    lines = [record.getMessage() for record in caplog.records if record.name == "turnlog"]
    assert any("model.failed" in line for line in lines)
    assert all(f"session='s' run='{result.run}'" in line for line in lines)
    assert "private" not in "".join(lines)


def test_the_library_prints_nothing_and_direct_needs_no_litellm(db, serve):
    server = serve([error(500, "x"), "Hi"])
    program = f"""
import sys, turnlog
agent = turnlog.Agent({MODEL!r}, db={str(db)!r}, api_base={server.url!r}, retry_delay=0)
assert agent.run_sync("Hi", on_partial_reply=lambda text: 1 / 0).text == "Hi"
assert "litellm" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


async def test_a_mistyped_scripted_step_fails_the_run_and_leaves_the_log_readable(db):
    agent = turnlog.Agent(ScriptedModel(Fail("overload")), db=db, max_retries=0)
    assert "'overload'" in (await agent.run("Go.", session="s")).error.message
    assert logged(db, "model.failed")[0].cause == "unknown"


def test_a_home_folder_that_does_not_exist_is_no_traceback():
    with pytest.raises(InputError, match="no turnlog database"):
        turnlog.open("~nobody-at-all/log.db")
