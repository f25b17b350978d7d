"""Parts a reply into its text and the reasoning that stands in think tags."""

import re
from typing import Literal

from turnlog.projections.reply.code import CodeTracker

Kind = Literal["text", "reasoning"]

_NAMES = ("think", "thinking", "thought", "antthinking")
_TAGS = [f"<{slash}{name}>" for name in _NAMES for slash in ("", "/")]
_BEGINNINGS = sorted({tag[:length] for tag in _TAGS for length in range(1, len(tag))})
_TAG_OR_BEGINNING = re.compile(
    rf"<(?P<slash>/?)(?:{'|'.join(_NAMES)})>|(?=<[/a-z]{{0,12}}\Z)(?:{'|'.join(_BEGINNINGS)})\Z",
    re.IGNORECASE | re.ASCII,
)


class _Channel:
    """The text or the reasoning. It is searched for code only once a tag makes that matter."""

    __slots__ = ("_code", "kind", "unread")

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.unread: list[str] = []
        self._code = CodeTracker()

    def in_code(self) -> bool:
        self._code.advance("".join(self.unread))
        self.unread.clear()
        if self.kind == "reasoning":
            # Drafts leave fences open, and one of those must not swallow the answer.
            return self._code.span == 1 and not self._code.fence
        return bool(self._code.span or self._code.fence)


class ThinkSplitter:
    __slots__ = ("_channel", "_held", "_text")

    def __init__(self) -> None:
        self._text = self._channel = _Channel("text")
        self._held = ""  # what may be the beginning of a tag

    def is_plain(self, text: str) -> bool:
        return self._channel is self._text and not self._held and "<" not in text

    def feed(self, text: str) -> list[tuple[Kind, str]]:
        """The parts of a piece. Each opening tag gives an empty part of reasoning."""
        if "<" not in text and not self._held:
            self._channel.unread.append(text)
            return [(self._channel.kind, text)]
        text, self._held = self._held + text, ""
        parts: list[tuple[Kind, str]] = []
        sent = read = 0
        for tag in _TAG_OR_BEGINNING.finditer(text):
            self._channel.unread.append(text[read : tag.start()])
            read = tag.start()
            if self._channel.in_code():
                continue
            if sent < read:
                parts.append((self._channel.kind, text[sent:read]))
            sent = read = tag.end()
            if tag["slash"] is None:
                self._held = tag[0]
            elif tag["slash"]:
                self._channel = self._text
            else:
                self._channel = _Channel("reasoning")
                parts.append(("reasoning", ""))
        if sent < len(text):
            self._channel.unread.append(text[read:])
            parts.append((self._channel.kind, text[sent:]))
        return parts

    def finish(self) -> list[tuple[Kind, str]]:
        held, self._held = self._held, ""
        return [(self._channel.kind, held)] if held else []
