"""Writes a log with a session on each protocol, and the bodies that the server received.

Run it once for a new renderer, from `tests/`: `uv run python -m golden.make_bodies`.
"""

import asyncio
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import turnlog
from golden.make import Verdict, look_up, picture
from support.runs import agent_for
from support.server import Call, Reply, ScriptedServer
from turnlog.projections.requests.render import RENDERERS

MODELS = (
    *("anthropic/claude-haiku-4-5", "anthropic/claude-opus-4-6", "openai/responses/gpt-5.2"),
    *("gemini/gemini-2.5-flash", "gemini/gemini-3-flash-preview"),
    *("openai/gpt-5.2", "openrouter/anthropic/claude-sonnet-4.6"),
)


def photograph():
    """Photograph the parcel."""
    return ["Here.", turnlog.RawImage(picture())]


def weigh() -> str:
    """Weigh the parcel."""
    raise OSError("no scales")


async def write_session(db, model, following):
    calls = [Call("look_up", {"order": 7}), Call("photograph"), Call("weigh")]
    thought = Reply(["Let me ", "see."], reasoning="Hm.", signed=True, calls=calls)
    script = [thought, "It left.", '{"late": true}', "Yes.", "Order 7 left late.", "Bye."]
    options = {
        "tools": [look_up, photograph, weigh],
        "system": "Help.",
        "thinking": "low",
        "temperature": 1,
        "max_tokens": 3000,
        "params": {"tool_choice": "auto"},
        "transport": "direct",
    }
    attached = {"images": [picture()], "files": [turnlog.RawImage(b"%PDF-1.4\n", name="a.pdf")]}
    with ScriptedServer(script) as server:
        async with agent_for(server, db, model, **options) as agent:
            await agent.run("Where is Zoë's order?", session=model, **attached)
            await agent.run("Was it late?", session=model, output_type=Verdict)
        async with agent_for(server, db, following, **options) as agent:
            await agent.run("Sure?", session=model)
            await agent.compact(model)
            assert (await agent.run("Thanks.", session=model)).text == "Bye."
    assert server.refused == []
    return [received.data.decode() for received in server.requests]


if __name__ == "__main__":
    target = Path(__file__).with_name(f"renderer-{max(RENDERERS)}.sqlite")
    if target.exists():
        sys.exit(f"{target.name} exists, and a released log is never written again")
    with TemporaryDirectory() as folder:
        db = Path(folder, "log.db")
        pairs = zip(MODELS, MODELS[2:] + MODELS[:2], strict=True)
        bodies = {model: asyncio.run(write_session(db, model, other)) for model, other in pairs}
        with closing(sqlite3.connect(db)) as connection:
            connection.execute("VACUUM INTO ?", [str(target)])
    target.with_suffix(".json").write_text(json.dumps(bodies, indent=1) + "\n")
