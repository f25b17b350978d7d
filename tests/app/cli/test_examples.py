import json
import subprocess
import sys

import turnlog
from support import cli
from support.needs import ROOT
from support.server import Call


def example(name, server, stdin=""):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name, "openai/test", server.url],
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def repeat_the_result_of(call):
    def script(body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        return call if body.get("tools") else "True."

    return script


def test_custom_tool(provider):
    server = provider(repeat_the_result_of(Call("order_status", {"order_id": "7"})))
    assert example("custom_tool.py", server) == "lost in the post\n"
    server = provider(repeat_the_result_of(Call("refund", {"order_id": "7"})))
    tools = ("--tools", ROOT / "examples/custom_tool.py")
    assert "refunded" in cli.turnlog("run", "Refund 7", *server.model, *tools, "--yes").stdout


def test_chat_channel(provider):
    server = provider(lambda body: "You said " + body["messages"][-1]["content"])
    messages = [{"room": room, "id": "1", "text": room} for room in ("red", "blue", "red")]
    posted = example("chat_channel.py", server, "".join(json.dumps(m) + "\n" for m in messages))
    assert sorted(tuple(json.loads(line).values()) for line in posted.splitlines()) == [
        ("blue", "You said blue"),
        ("red", "You said red"),
    ]


def test_sub_agent(provider, db, logged):
    server = provider(repeat_the_result_of(Call("check_fact", {"claim": "It is a file."})))
    assert example("sub_agent.py", server) == "True.\n"
    with turnlog.open(db) as log:
        names = [row.session for row in log.sessions()]
    [child] = [name for name in names if name.startswith("check-")]
    [parent] = set(names) - {child}
    link = logged("run.started", child)[0].parent
    assert (link.session, link.run) == (parent, logged("run.started", parent)[0].id)
    assert child == f"check-{link.call}"
