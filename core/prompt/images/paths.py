"""Finds the images that a prompt names. It reads only the prompt, never the disk."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

MAX_PATH_CHARS = 1_024
MAX_UNQUOTED_WORDS = 8
_MAX_STARTS_IN_WORD = 8

_EXTENSION = re.compile(
    r"\.(?:png|jpe?g|gif|webp|bmp|tiff?|avif|hei[cf])(?![a-z0-9/]|[._-][a-z0-9])", re.IGNORECASE
)
_OPENING_QUOTES = {
    '"': '"',
    "'": "'",
    "`": "`",
    "\u201d": "\u201c",
    "\u2019": "\u2018",
    "\u00bb": "\u00ab",
}
# The narrow space in the names of macOS screenshots is a part of a word.
_WORD = re.compile(r"(?:\\ |\S|\u202f)+")
_ESCAPE = re.compile(r"\\(\W)")
_URL = re.compile(r"(?:https?|ftp|file|s3|gs)://", re.IGNORECASE)
_LEAD_IN = re.compile(r"^(?:.*\]\(|[\w-]+[=:])?[^\w./~]*")  # "![alt](", "src=", punctuation
# A name may also begin after punctuation, or after a script that is written without spaces.
# Not compiled here, which would cost every start 4 ms.
_BEFORE_A_NAME = r"[^\w./~\\ -]|^_+|\.{3}|[\u3040-\u9fff](?=[!-~])"


class Mention(NamedTuple):
    name: str  # the likeliest reading
    readings: tuple[str, ...] = ()  # prose does not show where a name begins; longest first


def names_images(prompt: str) -> bool:
    """Whether the prompt may name an image."""
    return _EXTENSION.search(prompt) is not None


def find_mentions(prompt: str) -> Iterator[Mention]:
    previous = 0
    for extension in _EXTENSION.finditer(prompt):
        end = extension.end()
        line = prompt[max(previous, end - MAX_PATH_CHARS) : end].rpartition("\n")[2]
        previous = end
        mention = _quoted(line, prompt[end : end + 1]) or _unquoted(line)
        if mention.name.rpartition("/")[2].lstrip("*") != extension[0]:  # not ".png" or "*.png"
            yield mention


def _quoted(line: str, following: str) -> Mention | None:
    opening = _OPENING_QUOTES.get(following)
    start = line.rfind(opening) if opening else -1
    while start > 0 and opening == "'" and line[start - 1].isalnum():  # an apostrophe
        start = line.rfind("'", 0, start)
    return Mention(line[start + 1 :]) if start >= 0 else None


def _unquoted(line: str) -> Mention:
    starts = [word.start() for word in _WORD.finditer(line)][-MAX_UNQUOTED_WORDS:]
    word = line[starts[-1] :]
    if url := _URL.search(word):
        return Mention(word[url.start() :])
    name = _bare(word)
    if name.startswith(("/", "~/", "./", "../")):
        return Mention(name)
    readings = {reading for start in starts for reading in (line[start:], _bare(line[start:]))}
    inner = islice(re.finditer(_BEFORE_A_NAME, word.partition("/")[0]), _MAX_STARTS_IN_WORD)
    readings.update(word[found.end() :] for found in inner if "\\" not in word)
    return Mention(name, tuple(sorted(readings, key=lambda reading: (-len(reading), reading))))


def _bare(text: str) -> str:
    return _ESCAPE.sub(r"\1", _LEAD_IN.sub("", text))
