"""Three servers on one PostgreSQL, of which one is killed, before PostgreSQL itself crashes."""

import asyncio
import json
import subprocess
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import cycle

import aiohttp
import pytest

import turnlog
from support.cli import TURNLOG
from support.postgres import Cluster
from support.server import Call, Reply, ScriptedServer, until

SESSIONS, MESSAGES_EACH = 100, 10
TOOLS = '''
import asyncio
from turnlog import tool

@tool
async def pay(order: str) -> str:
    """Pays for an order, which must not happen twice."""
    with open("paid", "a") as paid:
        paid.write(order + "\\n")
    await asyncio.sleep(0.05)
    return "paid"
'''


def model(body):
    messages = body["messages"]
    order = next(m["content"] for m in reversed(messages) if m["role"] == "user")
    if messages[-1]["role"] == "user":
        return Call("pay", {"order": order})
    return Reply(["done ", "with ", order], delay=0.01)


def start_server(stack, folder, url, api_base):
    options = ["--model", "openai/m", "--api-base", api_base, "--tools", "tools.py", "--db", url]
    server = subprocess.Popen(
        [TURNLOG, "serve", "--port", "0", "--json", *options],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=stack.enter_context((folder / "stderr").open("a")),
    )
    stack.enter_context(server)
    stack.callback(server.kill)
    return server


async def send_all(http, bases, session, accepted):
    """As a channel does: the same id again, at the next server, until one has accepted it."""
    for number in range(MESSAGES_EACH):
        order = f"{session}-{number}"
        message = {"text": order, "id": order, "mode": "followup"}
        while order not in accepted:
            with suppress(aiohttp.ClientError):
                async with http.post(f"{next(bases)}/{session}/messages", json=message) as reply:
                    assert reply.status in (202, 503), await reply.text()
                    if reply.status == 202:
                        accepted.add(order)
            await asyncio.sleep(0.5)


async def follow(http, url, seen):
    async with http.get(url) as stream:
        async for line in stream.content:
            if line.startswith(b"data: "):
                seen.append(json.loads(line[6:])["seq"])


@pytest.mark.needs("cluster")
async def test_every_accepted_message_is_answered_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLOG_TOKEN", "t")
    (tmp_path / "tools.py").write_text(TOOLS)
    names, total = [f"s{n}" for n in range(SESSIONS)], SESSIONS * MESSAGES_EACH
    accepted, followed = set(), []
    with Cluster() as cluster, ScriptedServer(model) as provider, ExitStack() as stack:
        servers = [start_server(stack, tmp_path, cluster.url, provider.url) for _ in range(3)]
        bases = [f"{json.loads(s.stdout.readline())['url']}/api/sessions" for s in servers]
        log = stack.enter_context(turnlog.open(cluster.url))

        def count(rows):
            return log.sql(f"SELECT count(*) AS n FROM {rows}")[0]["n"]

        async def until_count(rows, least):
            async with asyncio.timeout(120):
                while await asyncio.to_thread(count, rows) < least:
                    await asyncio.sleep(0.25)

        async with (
            aiohttp.ClientSession(headers={"Authorization": "Bearer t"}) as http,
            asyncio.TaskGroup() as tasks,
        ):
            follower = tasks.create_task(follow(http, f"{bases[2]}/s0/events", followed))
            for at, name in enumerate(names):
                turns = cycle(bases[at % 3 :] + bases[: at % 3])
                tasks.create_task(send_all(http, turns, name, accepted))

            await until(lambda: len(provider.requests) > 250 and provider.open_streams, 60)
            servers[0].kill()
            await until(lambda: len(accepted) > 0.6 * total and provider.open_streams, 60)
            await asyncio.to_thread(cluster.crash)
            await asyncio.sleep(0.5)
            await asyncio.to_thread(cluster.start)

            await until_count("runs WHERE ended IS NOT NULL", total)
            every_seq = [record.seq for record in log.events("s0")]
            await until(lambda: len(followed) >= len(every_seq))
            follower.cancel()

        assert followed == every_seq
        assert len(accepted) == total and count("inbox") == 0
        assert count("runs WHERE status = 'completed'") == count("runs") == total
        assert count("events WHERE type = 'run.resumed'") > 0
        for name in names:
            events = [record.event for record in log.events(name, deltas=False)]
            answers = [e.text for e in events if e.type == "model.responded" and e.text]
            assert answers == [f"done with {name}-{number}" for number in range(MESSAGES_EACH)]
        paid = Counter((tmp_path / "paid").read_text().split())
        assert set(paid.values()) == {1}
        assert count("tool_calls WHERE outcome = 'ok'") <= len(paid)
        assert count("tool_calls WHERE outcome IN ('ok', 'unknown')") == total
        assert log.verify().ok
        assert provider.refused == [] and [server.poll() for server in servers[1:]] == [None, None]
    assert "Traceback" not in (tmp_path / "stderr").read_text()
