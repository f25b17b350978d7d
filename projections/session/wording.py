"""Words that the folds put into requests. Stored digests cover them, so they never change."""

import re
from collections.abc import Iterable

from turnlog.events import Image, Message, SkippedImage

SUMMARY_HEADING = "[Summary of the conversation so far]\n"
EMPTY_RESULT = "(no output)"
NUL_SUBSTITUTE = "\N{SYMBOL FOR NULL}"

SUMMARY_INSTRUCTIONS = (
    "Summarise the transcript so that an assistant can go on without it. Do not answer it. "
    "Keep the user's goals, constraints and open requests, what is done and what remains, "
    "decisions, failures, and exact names, paths and numbers. "
    "Carry over all that still matters from an earlier summary. Be brief."
)
RESULT_CHARACTERS = 1000  # of each end of a tool result, in the transcript

_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)


def cut_text(text: str, head: int, tail: int) -> str:
    omitted = len(text) - head - tail
    if omitted <= 0:
        return text
    return f"{text[:head]}\n[... {omitted} characters cut ...]\n{text[len(text) - tail :]}"


def noun_for(image: Image | SkippedImage) -> str:
    return "document" if image.is_document else "image"


def transcript(messages: Iterable[Message]) -> str:
    """Messages as plain text, which can be split anywhere and has no calls to pair."""
    lines = []
    for message in messages:
        if message.role == "tool":
            result = cut_text(message.text, RESULT_CHARACTERS, RESULT_CHARACTERS)
            lines.append(f"[tool {'error' if message.is_error else 'result'}] {result}")
        elif message.text:
            lines.append(f"[{message.role}] {message.text}")
        lines += [f"[{noun_for(image)}] {image.name}" for image in message.images]
        lines += [f"[tool call] {call.name} {call.arguments}" for call in message.calls]
    return "\n".join(lines)


def summary_prompt(earlier: str, piece: str) -> str:
    before = f"<earlier_summary>\n{earlier}\n</earlier_summary>\n" if earlier else ""
    return f"{before}<transcript>\n{piece}\n</transcript>\nWrite the summary."


def summary_of(reply: str) -> str:
    return _THINKING.sub("", reply).strip()
