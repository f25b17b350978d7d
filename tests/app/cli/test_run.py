import asyncio
import json
import os
import signal
import socket
import subprocess

import pytest

from support.cli import TURNLOG, refused, turnlog, turnlog_json
from support.server import Call, Error, Hold, Reply, Usage, until_sync
from turnlog import Agent


def test_the_answer_goes_to_stdout_and_all_else_to_stderr(provider, tools):
    server = provider(Reply("Adding.", calls=[Call("add", {"a": 1, "b": 2})]), ["It is ", "3."])
    done = turnlog("run", "1+2?", *server.model, "--tools", tools)
    assert done.stdout == "Adding.\nIt is 3.\n"
    for words in ("● add a=1 b=2", "└ 3", "the tool ran", "2 calls", "cost unknown"):
        assert words in done.stderr
    offered = [tool["function"]["name"] for tool in server.requests[0].body["tools"]]
    assert offered == ["add", "pay", "stuck", "threaded"]


def test_json_and_a_prompt_from_stdin(provider):
    server = provider(Reply("Hello.", usage=Usage(9, 2)))
    result = turnlog_json("run", "-", "-s", "s", *server.model, stdin="\ufeffline 1\r\nlíne 2")
    assert list(result) == ["run", "session", "status", "text", "attempts", "usage", "error"]
    assert (result["session"], result["status"], result["text"]) == ("s", "completed", "Hello.")
    assert (result["usage"]["input"], result["usage"]["cost"], result["error"]) == (9, None, None)
    assert server.requests[0].messages[-1]["content"] == "line 1\nlíne 2"


def test_options_reach_the_request_and_the_log(provider, logged, db):
    server = provider("Fine.")
    options = "--temperature 0.5 --max-tokens 99 --param top_p=0.9 --param user=ann --tag a --tag b"
    options += " --tool-timeout 7 --max-turns 5 --tools none --key-env MINE -s s -q"
    more = ("--system", "Be brief.", "--header", "X-Team: ${TEAM}")
    env = {"MINE": "sk-0123456789", "TEAM": "blue"}
    assert turnlog("run", "Hi", *server.model, *options.split(), *more, env=env).stderr == ""
    [request] = server.requests
    sent = [
        request.body.get(key) for key in ("temperature", "max_tokens", "top_p", "user", "tools")
    ]
    assert sent == [0.5, 99, 0.9, "ann", None]
    assert (request.key, request.headers["x-team"]) == ("sk-0123456789", "blue")
    assert request.messages[0]["content"].startswith("Be brief.")
    [started] = logged("run.started")
    assert (started.tags, started.options.tool_timeout) == (("a", "b"), 7)


def test_built_in_tools_stay_in_the_workspace_even_through_a_skill_folder(provider, workspace):
    (workspace / "notes.txt").write_text("inside")
    (workspace.parent / "outside.txt").write_text("private")
    (workspace / "skills").symlink_to(workspace.parent)
    calls = [Call("read", {"path": "notes.txt"}), Call("read", {"path": "skills/outside.txt"})]
    server = provider(calls, "Done.")
    turnlog("run", "Read", *server.model, "--workspace", workspace, cwd="/")
    inside, outside = (message["content"] for message in server.requests[1].messages[-2:])
    assert "inside" in inside
    assert "outside the workspace" in outside


def test_a_retry_and_diagnostics_are_shown_on_stderr(provider):
    server = provider(Reply("Half an ans", cut=True), "Whole.")
    done = turnlog("run", "Hi", "-s", "s", *server.model, "--retry-delay", 0, "-v")
    assert done.stdout == "Half an ans\nWhole.\n"
    for words in (
        "✗ stream_cut",
        "void",
        "↻ trying again",
        "event='model.failed' session='s' run=",
    ):
        assert words in done.stderr
    assert "run.started" not in done.stderr


def test_a_failed_run_exits_1(provider):
    server = provider(Error(401, {"error": {"message": "bad key \x1b[2J"}}))
    done = turnlog("run", "Hi", *server.model, "--json", code=1)
    assert json.loads(done.stdout)["error"]["cause"] == "auth"
    assert len(done.stderr.splitlines()) == 1
    assert "bad key" in done.stderr
    assert "\x1b" not in done.stderr


def test_an_unreachable_server_is_one_line():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        done = turnlog("run", "Hi", "-m", "openai/x", "--api-base", url, "--max-retries", 0, code=1)
    [line] = done.stderr.splitlines()
    assert "network" in line
    assert "127.0.0.1" in line


def test_a_skipped_image_is_mentioned(provider):
    done = turnlog("run", "What is in missing.png?", *provider("Nothing.").model)
    assert "image missing.png is left out" in done.stderr


def test_a_pipe_gets_only_the_typed_answer_that_fits(provider, workspace):
    (workspace / "schema.json").write_text('\ufeff{"type": "object", "required": ["n"]}')
    server = provider("Sure!", '```json\n{"n": 1}\n```')
    done = turnlog("run", "Count", "-s", "s", *server.model, "--output-schema", "schema.json")
    assert json.loads(done.stdout) == {"n": 1}
    assert turnlog_json("resume", "s")["output"] == {"n": 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "no model: give --model"),
        ("-m anthropic/claude-sonnet-4-5", "set ANTHROPIC_API_KEY"),
        ("MODEL --tools broken.py", "broken.py, line 2: ZeroDivisionError"),
        ("MODEL --output-schema broken.py", "is not JSON"),
        ("MODEL --param stop=[1", "--param stop is not JSON"),
        ("MODEL --workspace nowhere", "is not a folder"),
        ("MODEL --max-cost 1", "needs a price"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(provider, workspace, db, options, words):
    (workspace / "broken.py").write_text("import os\n1 / 0\n")
    options = options.replace("MODEL", " ".join(provider().model))
    assert words in refused("run", "Hi", *options.split())
    assert not db.exists()


def test_after_kill_9_all_that_was_shown_is_logged_and_resume_needs_no_options(
    provider, launch, logged
):
    server = provider(Reply([f"w{n} " for n in range(9000)], delay=0.001), "Again.")
    process = launch("run", "Talk", "-s", "s", *server.model, "--temperature", 0.3)
    shown = process.stdout.read(400)
    process.kill()
    shown += process.stdout.read()
    assert "".join(delta.text for delta in logged("model.delta")).startswith(shown.decode())
    assert not logged("model.responded")
    assert turnlog("resume", "s", cwd="/").stdout == "Again.\n"
    assert server.requests[1].body == server.requests[0].body


def test_ctrl_c_in_mid_stream_is_a_recorded_abort(provider, launch, logged):
    server = provider(Reply("So far", hold=Hold()))
    process = launch("run", "Talk", "-s", "s", *server.model, "--json")
    until_sync(lambda: logged("model.delta"))
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert json.loads(process.stdout.read())["status"] == "aborted"
    assert [event.text for event in logged("model.failed")] == ["So far"]
    assert logged("run.aborted")
    until_sync(lambda: not server.open_streams)


@pytest.mark.parametrize("name", ["stuck", "threaded"])
def test_no_tool_delays_the_exit(provider, launch, logged, tools, name):
    server = provider(Call(name), Call(name), "Gave up.")
    process = launch("run", "Go", "-s", "s", *server.model, "--tools", tools)
    until_sync(lambda: logged("tool.started"))
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert [event.outcome for event in logged("tool.finished")] == ["unknown"]
    assert b"Traceback" not in process.stderr.read()
    process = launch("run", "Go", *server.model, "--tools", tools, "--tool-timeout", 0.1)
    assert process.wait(30) == 0


def test_a_reader_that_stalls_or_leaves_holds_up_no_run(provider, launch, logged):
    server = provider(lambda body: Reply(["word " * 200] * 300))
    stalled = launch("run", "Talk", "-s", "s", *server.model)
    until_sync(lambda: logged("run.completed"))
    assert stalled.stdout.read().split() == [b"word"] * 60_000
    left = launch("run", "Talk", *server.model)
    os.read(left.stdout.fileno(), 1)
    left.stdout.close()
    assert left.wait(30) == 0
    assert b"Traceback" not in left.stderr.read()


def test_a_message_that_was_queued_for_a_run_of_its_own_is_shown_too(provider, launch, db):
    server = provider(Reply("First.", hold=(hold := Hold())), "Second.")
    process = launch("run", "One", "-s", "s", *server.model)
    until_sync(hold.reached.is_set)
    asyncio.run(Agent("openai/test", api_base=server.url, db=db).send("s", "Two", mode="followup"))
    hold.release()
    assert process.stdout.read() == b"First.\nSecond.\n"


def test_ctrl_c_while_waiting_for_a_busy_session_leaves_its_run_alone(provider, launch, logged):
    server = provider(Reply("First.", hold=(hold := Hold())))
    first = launch("run", "One", "-s", "s", *server.model)
    until_sync(hold.reached.is_set)
    second = launch("run", "Two", "-s", "s", *server.model)
    assert b"busy" in second.stderr.readline()
    second.send_signal(signal.SIGINT)
    assert second.wait(30) == 130
    hold.release()
    assert first.wait(30) == 0
    assert len(logged("run.started")) == 1


@pytest.mark.parametrize("path", ["~no-such-user/file", "x" * 5000], ids=["no home", "too long"])
def test_a_path_that_cannot_exist_gets_one_line(provider, path):
    server = provider()
    refused("run", "Go", *server.model, "--workspace", path)
    refused("serve", "--port", 0, *server.model, "--workspace", path)
    refused("trust", path)
    turnlog("demo")
    refused("export", "--output", path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["export", "log demo", "usage --csv", "show demo --json"])
def test_output_to_a_full_disk_gets_one_line(line):
    turnlog("demo")
    with open("/dev/full", "w") as full:
        done = subprocess.run([TURNLOG, *line.split()], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"turnlog: No space left on device\n")
