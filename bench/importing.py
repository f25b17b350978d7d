"""How much `turnlog import` costs beside merely parsing the same lines with `json`.

    uv run python bench/importing.py [--megabytes 1000] [claude] [codex] [pi] [large-files]

Each folder is generated in a temporary place, and removed. Both sides run in a process of their
own, start-up included, and are compared by CPU time. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

MAX_RATIO, MAX_MIB = 10, 200
CALLS_PER_FILE = 150
MODEL = "claude-sonnet-4-5-20250929"
PARSE = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            json.loads(line)
"""


class Maker:
    """Ids, times and text. Lengths are skewed as in real sessions: mostly short, a few long."""

    def __init__(self) -> None:
        self.random = random.Random(0)
        self.time = 1_765_000_000_000
        words = ["def", "return", "value", '"name"', "self.items[0]", "the", "file", "=", "\n   "]
        self.corpus = " ".join(self.random.choices(words, k=50_000))

    def id(self, prefix: str = "") -> str:
        return prefix + self.random.randbytes(16).hex()

    def text(self, mean: int) -> str:
        length = min(int(mean * self.random.lognormvariate(-0.5, 1)), 50_000)
        start = self.random.randrange(100_000)
        return self.corpus[start : start + length]

    def stamp(self) -> str:
        self.time += 1000
        return datetime.fromtimestamp(self.time / 1000, UTC).isoformat().replace("+00:00", "Z")


def claude(make: Maker) -> Iterator[list[dict]]:
    """Each format's generator yields the records of one call at a time."""
    common = {"isSidechain": False, "userType": "external", "cwd": "/home/ada/project"}
    common |= {"sessionId": make.id(), "version": "2.0.28", "gitBranch": "main"}
    last = None

    def record(kind: str, message: dict, **more: object) -> dict:
        nonlocal last
        parent, last = last, make.id()
        links = {"parentUuid": parent, "uuid": last, "timestamp": make.stamp()}
        return {**common, **links, "type": kind, "message": {"role": kind, **message}, **more}

    for number in count():
        records = [] if number % 8 else [record("user", {"content": make.text(200)})]
        tool, request, output = make.id("toolu_"), make.id("req_"), make.text(800)
        writes = {"ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": 0}
        usage = {"input_tokens": 10, "output_tokens": 200, "cache_read_input_tokens": 16_000}
        usage |= {"cache_creation_input_tokens": 300, "cache_creation": writes}
        reply = {"model": MODEL, "id": make.id("msg_"), "type": "message", "usage": usage}
        for block in (
            {"type": "thinking", "thinking": make.text(200), "signature": make.id() * 15},
            {"type": "tool_use", "id": tool, "name": "Bash", "input": {"command": make.text(150)}},
        ):
            records.append(record("assistant", {**reply, "content": [block]}, requestId=request))
        result = {"type": "tool_result", "tool_use_id": tool, "content": output}
        yield [*records, record("user", {"content": [result]}, toolUseResult={"stdout": output})]


def codex(make: Maker) -> Iterator[list[dict]]:
    def record(kind: str, **payload: object) -> dict:
        return {"timestamp": make.stamp(), "type": kind, "payload": payload}

    limit = {"used_percent": 0.0, "window_minutes": 300, "resets_at": 1765328130}
    limits = {"primary": limit, "secondary": limit, "plan_type": None}
    sandbox = {"type": "workspace-write", "network_access": False, "exclude_slash_tmp": False}
    total: dict[str, int] = {}
    for number in count():
        records = [] if number else [record("session_meta", id=make.id(), model_provider="openai")]
        if not number % 8:
            content = [{"type": "input_text", "text": make.text(200)}]
            records.append(record("response_item", type="message", role="user", content=content))
        last = {"input_tokens": make.random.randrange(4000, 90_000), "cached_input_tokens": 3072}
        last |= {"output_tokens": 100, "reasoning_output_tokens": 64}
        total = {name: total.get(name, 0) + tokens for name, tokens in last.items()}
        info = {"total_token_usage": total, "last_token_usage": last}
        counted = {"type": "token_count", "info": info, "rate_limits": limits}
        call, thought = make.id("call_"), make.text(100)
        summary = [{"type": "summary_text", "text": thought}]
        command = {"name": "shell", "arguments": json.dumps({"command": make.text(150)})}
        yield [
            *records,
            record("turn_context", model="gpt-5.1", cwd="/home/ada", sandbox_policy=sandbox),
            record("event_msg", type="agent_reasoning", text=thought),
            record("response_item", type="reasoning", summary=summary, encrypted_content=call * 25),
            record("response_item", type="function_call", call_id=call, **command),
            record("event_msg", **counted),
            record(
                "response_item", type="function_call_output", call_id=call, output=make.text(800)
            ),
            record("event_msg", **counted),
        ]


def pi(make: Maker) -> Iterator[list[dict]]:
    last = None

    def record(role: str, content: list[dict], **more: object) -> dict:
        nonlocal last
        parent, last = last, make.id()[:12]
        message = {"role": role, "content": content, "timestamp": make.time, **more}
        links = {"id": last, "parentId": parent, "timestamp": make.stamp()}
        return {"type": "message", **links, "message": message}

    cost = {"input": 0.0138, "output": 0.0035, "cacheRead": 0.02, "cacheWrite": 0.01, "total": 0.05}
    usage = {"input": 8, "output": 400, "cacheRead": 113_000, "cacheWrite": 3500, "cost": cost}
    reply = {"api": "anthropic-messages", "provider": "anthropic", "model": MODEL, "usage": usage}
    for number in count():
        header = {"type": "session", "version": 3, "id": make.id(), "timestamp": make.stamp()}
        records = [] if number else [header]
        if not number % 8:
            records.append(record("user", [{"type": "text", "text": make.text(200)}]))
        tool = make.id("toolu_")
        call = {"type": "toolCall", "id": tool, "name": "edit", "arguments": {"a": make.text(800)}}
        blocks = [{"type": "text", "text": make.text(200)}, call]
        result = [{"type": "text", "text": make.text(2200)}]
        yield [
            *records,
            record("assistant", blocks, stopReason="toolUse", **reply),
            record("toolResult", result, toolCallId=tool, toolName="edit", isError=False),
        ]


# The generator, and how many calls a file holds.
FOLDERS = {
    "claude": (claude, CALLS_PER_FILE),
    "codex": (codex, CALLS_PER_FILE),
    "pi": (pi, CALLS_PER_FILE),
    "large-files": (claude, 20_000),
}


def generate(folder: Path, name: str, size: int) -> int:
    """Gives the number of calls."""
    session, per_file = FOLDERS[name]
    make, calls = Maker(), 0
    encode = json.JSONEncoder(separators=(",", ":")).encode
    while size > 0:
        with (folder / f"{calls}.jsonl").open("w") as file:
            for _, records in zip(range(per_file), session(make), strict=False):
                size -= file.write("".join([encode(record) + "\n" for record in records]))
                calls += 1
                if size <= 0:
                    break
    return calls


def measured(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak MiB."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, process.returncode, used = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"{arguments} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 2 ** (
        20 if sys.platform == "darwin" else 10
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of each folder")
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help=", ".join(FOLDERS))
    options, missed = parser.parse_args(), False
    if unknown := set(options.folders) - set(FOLDERS):
        parser.error(f"no such folder: {', '.join(unknown)}")
    for name in options.folders or FOLDERS:
        with tempfile.TemporaryDirectory() as temporary:
            folder, db = Path(temporary, "transcripts"), Path(temporary, "log.db")
            folder.mkdir()
            calls = generate(folder, name, options.megabytes * 10**6)
            floor, _ = measured("-c", PARSE, folder)
            seconds, peak = measured("-m", "turnlog", "import", folder, "--db", db)
            with closing(sqlite3.connect(db)) as log:
                [(imported,)] = log.execute("SELECT count(*) FROM model_calls")
        if imported != calls:
            sys.exit(f"{name}: {imported} calls were imported, of {calls}")
        met = seconds <= MAX_RATIO * floor and peak < MAX_MIB
        missed |= not met
        print(
            f"{name:12} {calls:,} calls  json {floor:.1f} s  import {seconds:.1f} s"
            f"  {seconds / floor:.1f}x  {peak:.0f} MiB  {'met' if met else 'MISSED'}",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
