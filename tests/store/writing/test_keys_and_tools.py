"""Which values are masked, and what that means for a tool."""

from contextlib import closing

import pytest

from support.runs import agent_for, logged, records, said, types
from support.server import Call
from support.upkeep import files
from turnlog import builtin_tools, tool
from turnlog.store.opening import connect
from turnlog.store.writing.appender import Appender
from turnlog.store.writing.commit import commit
from turnlog.testing import Recording

KEY = "sk-made-Up7Qw3Zr9Lm2Xc5Vb8Nd4Hj6"


def saving(saved, **options):
    @tool(**options)
    def save(text: str) -> str:
        saved.append(text)
        return "saved"

    return save


@pytest.mark.parametrize(
    "key",
    [
        "sk-no-key-required",
        "token-abc123",
        "not-needed",
        "lm-studio",
        "dummy-api-key",
        "YOUR_API_KEY_HERE",
        "sk-" + "1" * 48,
    ],
)
async def test_a_tool_gets_a_placeholder_as_it_was_written(db, serve, key):
    saved = []
    server = serve([Call("save", {"text": f"key={key}"}), f"Saved {key}."])
    result = await agent_for(server, db, api_key=key, tools=[saving(saved)]).run("Go.")
    assert (saved, result.text) == ([f"key={key}"], f"Saved {key}.")


@pytest.mark.parametrize("key", [KEY, "sk-no-key-required-7Qw3", "local-horse-battery"])
@pytest.mark.parametrize("approval", [False, True])
async def test_a_call_that_holds_the_key_is_refused_and_others_run(db, serve, key, approval):
    saved, asked = [], []

    def approver(call):
        asked.append(call.arguments)
        return True

    server = serve([[Call("save", {"text": text}) for text in (key, "[api_key]")], "Done."])
    tools = [saving(saved, approval=approval)]
    await agent_for(server, db, api_key=key, tools=tools, approver=approver).run("Go.", session="s")
    assert saved == ["[api_key]"] and len(asked) == approval
    refusal, result = said(server.requests[1].messages, "tool")
    assert "key or password" in refusal and "not run" in refusal and result == "saved"
    assert [call.masked for call in logged(db, "model.responded")[0].calls] == [True, False]
    sent = server.requests[1].messages[1]["tool_calls"]
    assert {**sent[0], "id": ""} == {**sent[1], "id": ""}
    assert key.encode() not in files(db)
    assert await Recording(db, "s").check(tools=tools, yes=True) == 2
    assert len(saved) == 2


async def test_the_call_is_still_refused_after_a_crash_by_an_agent_with_another_key(db, serve):
    saved = []
    server = serve([Call("save", {"text": KEY}), "Done.", "Done."])
    await agent_for(server, db, api_key=KEY, tools=[saving(saved)]).run("Go.", session="whole")
    appender = Appender.for_new_session("s")
    for record in records(db, "whole"):
        if record.type == "model.responded":
            appender.append(appender.state.call.sealed(record.event))
            break
        if record.type != "model.delta":
            appender.append(record.event)
    with closing(connect(db, "write")) as log:
        commit(log, [appender.take()])
    result = await agent_for(server, db, tools=[saving(saved)]).resume("s")
    assert (result.text, saved) == ("Done.", [])
    assert logged(db, "tool.finished")[0].outcome == "invalid" and "tool.started" not in types(db)


async def test_of_the_keys_in_a_file_only_the_one_in_use_is_masked(
    db, serve, tmp_path, monkeypatch
):
    keys = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": "sk-ant-made-up-5Tg8Yh2Uj4Ik"}
    for name, key in keys.items():
        monkeypatch.setenv(name, key)
    content = "\n".join(f"{name}={key}" for name, key in keys.items())
    (tmp_path / ".env").write_text(content)
    server = serve([Call("read", {"path": ".env"}), "Done."])
    agent = agent_for(server, db, key_env=(), tools=builtin_tools(tmp_path))
    await agent.run("Go.", session="s")
    shown = content.replace(KEY, "[OPENAI_API_KEY]")
    assert said(server.requests[1].messages, "tool") == [shown]
    assert logged(db, "tool.finished")[0].text == shown
    assert KEY.encode() not in files(db) and keys["ANTHROPIC_API_KEY"].encode() in files(db)
