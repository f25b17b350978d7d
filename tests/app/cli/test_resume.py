import getpass
import json

from support.cli import refused, turnlog, turnlog_json
from support.server import Call, Hold, Reply, until_sync
from support.terminal import Terminal
from turnlog import Agent, builtin_tools

WRITE = Call("write", {"path": "out.txt", "content": "one\ntwo \x1b[2J"})


def test_with_no_terminal_a_run_waits_and_resumes_in_its_own_workspace(
    provider, workspace, logged, tmp_path
):
    server = provider(WRITE, "Written.")
    first = turnlog("run", "Write", "-s", "s", *server.model, code=3)
    assert "turnlog resume s --approve" in first.stderr
    second = turnlog_json("run", "And hurry", "-s", "s", *server.model, code=3)
    assert (second["status"], second["pending"][0]["name"]) == ("waiting", "write")
    turnlog("resume", "s", code=3)
    assert not (workspace / "out.txt").exists()
    assert turnlog("resume", "s", "--approve", cwd=tmp_path).stdout == "Written.\n"
    assert (workspace / "out.txt").exists()
    assert [event.by for event in logged("approval.decided")] == [getpass.getuser()]
    assert server.requests[1].messages[-1]["content"] == "And hurry"
    assert turnlog("resume", "s", "--approve").stdout == "Written.\n"
    assert "--deny decides nothing" in turnlog("resume", "s", "--deny").stderr
    assert len(server.requests) == 2


def test_resume_says_once_that_the_runs_context_is_gone(provider, db, workspace):
    server = provider(WRITE, "Written.")
    tools = builtin_tools(workspace)
    agent = Agent("openai/test", api_base=server.url, db=db, workspace=workspace, tools=tools)
    assert agent.run_sync("Write", session="s", context={"user": 7}).status == "waiting"
    resumed = turnlog("resume", "s", "--approve")
    assert resumed.stdout == "Written.\n"
    assert resumed.stderr.count("context=") == 1 and "Warning" not in resumed.stderr


def test_a_denial_names_who_and_why(provider, workspace, logged):
    server = provider(WRITE, "Very well.")
    turnlog("run", "Write", "-s", "s", *server.model, code=3)
    assert "not both" in refused("resume", "s", "--approve", "--deny")
    turnlog("resume", "s", "--deny", "--by", "night shift", "--reason", "Not today.")
    assert [(e.by, e.denied) for e in logged("approval.decided")] == [("night shift", (0,))]
    assert "Not today." in server.requests[1].messages[-1]["content"]
    assert not (workspace / "out.txt").exists()


def test_an_approval_survives_kill_9_and_takes_effect_once(provider, launch, tools, logged):
    server = provider(Call("pay"), Reply("Pa", hold=(hold := Hold())), "Paid.")
    waiting = turnlog("run", "Pay", "-s", "s", *server.model, "--tools", tools, code=3)
    assert f"`turnlog resume s --tools {tools} --approve --request " in waiting.stderr
    process = launch("resume", "s", "--approve", "--tools", tools)
    until_sync(hold.reached.is_set)
    process.kill()
    process.wait()
    assert turnlog_json("resume", "s", "--approve", "--tools", tools)["text"] == "Paid."
    assert tools.with_name("paid").read_text() == "x"
    assert len(logged("approval.decided")) == 1


def test_an_approved_tool_that_is_killed_does_not_run_again(provider, launch, tools, logged):
    server, paid = provider(Call("pay", {"seconds": 200}), "I will check."), tools.with_name("paid")
    turnlog("run", "Pay", "-s", "s", *server.model, "--tools", tools, code=3)
    process = launch("resume", "s", "--approve", "--tools", tools)
    until_sync(lambda: paid.exists() and paid.read_text())
    process.kill()
    process.wait()
    turnlog("resume", "s", "--approve", "--tools", tools)
    assert paid.read_text() == "x"
    assert [event.outcome for event in logged("tool.finished")] == ["unknown"]


def test_resume_never_swaps_tools_silently(provider, workspace):
    (workspace / "boxed.py").write_text(
        "from turnlog import tool\n@tool(approval=True)\ndef bash(command: str): return 'boxed'"
    )
    server = provider(Call("bash", {"command": "touch escaped"}), "No, then.")
    turnlog("run", "Go", "-s", "s", *server.model, "--tools", "boxed.py", code=3)
    assert "not here: bash; give --tools" in refused("resume", "s", "--approve")
    assert not (workspace / "escaped").exists()
    assert "loses bash" in turnlog("resume", "s", "--deny", "--tools", "none").stderr


def test_resume_on_another_model_keeps_the_limits(provider):
    first, second = provider(WRITE), provider(Call("ls"), "Never reached.")
    turnlog("run", "Go", "-s", "s", *first.model, "--max-turns", 2, "--temperature", 1, code=3)
    other = ("-m", "openai/other", "--api-base", second.url)
    assert turnlog_json("resume", "s", "--yes", *other, code=1)["error"]["cause"] == "limit"
    assert [(r.body["model"], r.body.get("temperature")) for r in second.requests] == [
        ("other", None)
    ]


def test_at_a_terminal_each_call_is_shown_whole_and_asked_for(provider, workspace, logged):
    calls = [WRITE, Call("bash", {"command": "touch denied"})]
    server = provider(Reply("Red \x1b]0;title\x07", calls=calls, hold=(hold := Hold())), "Done.")
    with Terminal("run", "Go", "-s", "s", *server.model) as terminal:
        terminal.expect("Red ␛]0;title␇")
        terminal.type("n\ny\n")  # too early to count
        terminal.expect("y\r\n")
        hold.release()
        terminal.expect("│ two ␛[2J")
        terminal.expect("[y/N]")
        terminal.type("Yes\n")
        terminal.expect("touch denied")
        terminal.expect("[y/N]")
        terminal.type("\n")
        assert terminal.exit_code() == 0
    assert [path.name for path in workspace.iterdir()] == ["out.txt"]
    [decision] = logged("approval.decided")
    assert (decision.by, decision.approved, decision.denied) == (getpass.getuser(), (0,), (1,))


def test_ctrl_c_at_the_question_runs_nothing(provider, workspace, logged):
    with Terminal("run", "Go", "-s", "s", *provider(WRITE).model) as terminal:
        terminal.expect("[y/N]")
        terminal.type("\x03")
        assert terminal.exit_code() == 130
    assert logged("run.aborted")
    assert not logged("tool.started")


def test_steer_and_abort_reach_another_process(provider, launch, logged):
    first, second = Hold(), Hold()
    server = provider(Reply(calls=[Call("ls")], hold=first), Reply("Well", hold=second))
    process = launch("run", "Look", "-s", "s", *server.model, "--json")
    until_sync(first.reached.is_set)
    assert turnlog_json("steer", "s", "In French")["running"]
    until_sync(lambda: logged("input.queued"))
    first.release()
    until_sync(second.reached.is_set)
    assert [message["role"] for message in server.requests[1].messages[-2:]] == ["tool", "user"]
    assert turnlog_json("abort", "s")["aborted"]
    assert logged("run.aborted")
    assert process.wait(30) == 1
    assert json.loads(process.stdout.read())["status"] == "aborted"
    assert "no run under way" in refused("steer", "s", "Too late")
    assert not turnlog_json("abort", "s")["aborted"]


def test_abort_ends_a_waiting_run_and_answers_no_queued_message(provider, logged):
    server = provider(WRITE)
    turnlog("run", "Write", "-s", "s", *server.model, code=3)
    assert "once the run is resumed" in turnlog("steer", "s", "Wait").stdout
    assert "Aborted run" in turnlog("abort", "s").stdout
    assert [event.outcome for event in logged("tool.finished")] == ["skipped"]
    assert len(logged("run.started")) == 1
    for command in ("resume", "compact", "abort"):
        assert "no session 'other'" in refused(command, "other")


def test_compact_uses_the_sessions_model_and_leaves_its_tools(provider, tools, logged):
    server = provider("A long story. " * 500, "They told a story.")
    turnlog("run", "Tell", "-s", "s", *server.model, "--tools", tools)
    assert "Compacted from about" in turnlog("compact", "s").stdout
    assert [event.summary for event in logged("compaction.finished")] == ["They told a story."]
    assert len(logged("prompt.built")) == 1
    assert "nothing new" in turnlog("compact", "s").stdout
