"""What the scripted model says. The server plays it, and every run is checked against it.

Each contender's process imports this, so it uses little, and only the standard library.
"""

import hashlib
import re
from typing import NamedTuple

DELTA_SIZE = 7
CALL_DELTAS = 3  # a tool turn ends with its call's arguments, in this many deltas
PROMPT = re.compile(rb"Session (\d+): (\d+) turns of (\d+) deltas, paced=([01])")
PACE = 50  # deltas a second in a paced stream

PROTOCOLS = "chat", "anthropic", "responses", "gemini"

TOOL = {
    "name": "lookup",
    "description": "Look up a record.",
    "parameters": {
        "type": "object",
        "properties": {"key": {"type": "string"}},
        "required": ["key"],
    },
}


def lookup(key: str) -> str:
    """Look up a record."""
    # 2 KB that differ from call to call, so that no store gains from repetition.
    return hashlib.shake_128(key.encode()).hexdigest(1024)


def words(count: int) -> list[str]:
    return [f"w{index:05} " for index in range(count)]


def record_key(session: int, turn: int) -> str:
    return f"{session:05}-{turn:05}"


def session_name(session: int) -> str:
    return f"session-{session}"


class Script(NamedTuple):
    """One run: `turns` calls that talk and then use the tool, and one that answers."""

    turns: int
    deltas: int  # in each call
    paced: bool = False

    def prompt(self, session: int) -> str:
        return f"Session {session}: {self.turns} turns of {self.deltas} deltas, paced={+self.paced}"

    @property
    def calls(self) -> int:
        return self.turns + 1

    @property
    def remark(self) -> str:
        return "".join(words(self.deltas - CALL_DELTAS))

    @property
    def answer(self) -> str:
        return "".join(words(self.deltas))

    @property
    def text_deltas(self) -> int:
        return self.calls * self.deltas - self.turns * CALL_DELTAS
