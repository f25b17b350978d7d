"""What a reader gets from one model call: text, reasoning and blocks.

However the reply is cut into pieces, the result is the same, in time linear in its length.
"""

from typing import Literal

from turnlog.projections.reply.blocks import BlockCutter
from turnlog.projections.reply.silence import TOKEN, SilenceFilter
from turnlog.projections.reply.think import Kind, ThinkSplitter

Output = tuple[Literal["text", "reasoning", "block"], str]


class ReplyStream:
    __slots__ = ("_blocks", "_silence", "_think")

    def __init__(self, blocks: bool) -> None:
        self._think = ThinkSplitter()
        self._silence = SilenceFilter()
        self._blocks = BlockCutter() if blocks else None

    def feed(self, kind: Kind, text: str) -> list[Output]:
        if not text:
            return []
        if kind == "reasoning":
            return [(kind, text)]
        return self._route(self._think.feed(text))

    def skip(self, text: str) -> bool:
        """Takes note of text that is shown just as it is. False for any other: feed that."""
        if self._blocks or not (self._think.is_plain(text) and self._silence.skip(text)):
            return False
        self._think.feed(text)
        return True

    def finish(self) -> list[Output]:
        """Releases whatever was held back."""
        out = self._route(self._think.finish())
        self._show(self._silence.finish(), out)
        if self._blocks:
            out += [("block", block) for block in self._blocks.finish()]
        return out

    def _route(self, parts: list[tuple[Kind, str]]) -> list[Output]:
        out: list[Output] = []
        for kind, text in parts:
            if kind == "text":
                self._show(self._silence.feed(text), out)
            elif text:
                out.append((kind, text))
            else:
                self._silence.drop_leading_space()  # it only parts the reasoning from the answer
        return out

    def _show(self, pieces: list[str], out: list[Output]) -> None:
        for piece in pieces:
            out.append(("text", piece))
            if self._blocks:
                for block in self._blocks.feed(piece):
                    out.append(("block", block))


def visible_text(text: str) -> str:
    """A whole message without its reasoning. It is empty for a silent reply."""
    if "<" not in text and TOKEN not in text:
        return text
    stream = ReplyStream(blocks=False)
    outputs = stream.feed("text", text) + stream.finish()
    return "".join(piece for kind, piece in outputs if kind == "text")
