"""Markdown in a terminal, as it streams. A finished block is printed once and scrolls away."""

import asyncio
from contextlib import ExitStack

from markdown_it import MarkdownIt
from rich.console import Console, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from turnlog import events as ev
from turnlog.cli.terminal.display import Display
from turnlog.cli.terminal.keyboard import hide_typing
from turnlog.cli.text.activity import Line
from turnlog.cli.text.plain import harmless, one_line

FRAME_SECONDS = 0.08
LONG_BLOCK = 4_000  # characters, past which an unfinished block is previewed as plain text

# With HTML on, rich would drop the <int> of List<int>.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class MarkdownDisplay(Display):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._pieces: list[str] = []  # not yet printed for good
        self._size = self._look_at = 0  # their length, and that at which to parse them again
        self._spinner = Spinner("dots", style="dim")
        self._live: Live | None = None
        self._printed = False  # anything, since the run began
        self._held = ExitStack()
        self._frame: asyncio.TimerHandle | None = None

    def on_event(self, record: ev.Record) -> None:
        super().on_event(record)
        match record.event:
            case ev.ModelRequested():
                self._show_busy("")
            case ev.ModelDelta(kind="reasoning"):
                self._show_busy("thinking")
            case ev.ModelDelta(name=str(name)):
                self._show_busy(f"calling {name}")
            case ev.ToolProgressed(text=text):
                self._show_busy(text.rstrip().rpartition("\n")[2])
        if record.state in ("tooling", "compacting", "preparing") and not self._live:
            self._show_busy("")

    def begin(self) -> None:
        self._printed = False
        self._show_busy("")

    def reply(self, text: str) -> None:
        self._pieces.append(text)
        self._size += len(text)
        self._show_busy("")

    def note(self, line: Line) -> None:
        self._print_blocks(all_of_them=True)
        self._console.print(Text(line.text, line.tone))
        self._printed = True

    def end_reply(self) -> None:
        self._print_blocks(all_of_them=True)
        self.release_terminal()

    def release_terminal(self) -> None:
        if self._frame:
            self._frame.cancel()
        self._live = self._frame = None
        self._held.close()

    def _show_busy(self, doing: str) -> None:
        self._spinner.text = Text(one_line(doing, self._console.width - 4), "dim")
        if not self._live:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._held.callback(hide_typing())
            self._held.enter_context(self._live)
            self._draw()

    def _draw(self) -> None:
        self._frame = asyncio.get_running_loop().call_later(FRAME_SECONDS, self._draw)
        if self._size > self._look_at:
            self._print_blocks(all_of_them=False)
        if self._live:
            self._live.update(self._preview(), refresh=True)

    def _preview(self) -> RenderableType:
        text = "".join(self._pieces)
        if not text.strip():
            return self._spinner
        is_long = len(text) > LONG_BLOCK
        lines = self._lines(Text(harmless(text[-LONG_BLOCK:])) if is_long else _markdown(text))
        return self._spaced(lines[-max(self._console.height - 4, 1) :])

    def _print_blocks(self, *, all_of_them: bool) -> None:
        text, rest = "".join(self._pieces), ""
        if not all_of_them:
            text, rest = _split(text)
        self._pieces, self._size = [rest], len(rest)
        self._look_at = len(rest) * 5 // 4 if len(rest) > LONG_BLOCK else len(rest)
        if text.strip():
            if self._live:
                self._live.update(self._preview())
            self._console.print(self._spaced(self._lines(_markdown(text))))
            self._printed = True

    def _spaced(self, lines: list[list[Segment]]) -> SegmentLines:
        return SegmentLines([[], *lines] if self._printed else lines, new_lines=True)

    def _lines(self, content: RenderableType) -> list[list[Segment]]:
        """Made harmless once more, since Markdown can spell a character as an entity."""
        lines = self._console.render_lines(content, pad=False)
        while lines and not "".join(segment.text for segment in lines[0]).strip():
            del lines[0]
        return [[Segment(harmless(part.text), part.style) for part in line] for line in lines]


def _markdown(text: str) -> Markdown:
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _PARSER.parse(harmless(text))
    return markdown


def _split(text: str) -> tuple[str, str]:
    """The blocks that more text cannot change, and the rest. Only whole lines are judged."""
    lines = text.replace("\r\n", "\n").split("\n")
    tokens = _PARSER.parse(harmless("\n".join(lines[:-1])))
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    last = starts[-1] if starts else 0
    return "\n".join(lines[:last]), "\n".join(lines[last:])
