"""Messages and diffs, for a terminal."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from rich.text import Text

from turnlog.cli.text.plain import one_line
from turnlog.cli.text.styles import STYLES, styled
from turnlog.projections.requests.diff import Change
from turnlog.projections.requests.excerpts import line_diff, message_text

HEAD_LINES, TAIL_LINES, LINE = 14, 6, 100
_PARTS = {
    "model": "the model",
    "param": "parameter {}",
    "system": "the system prompt's section {}",
    "tool": "tool {}",
    "message": "{} message",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def shortened(lines: list[str], full: bool) -> list[str]:
    """Both ends, since that is where a long result has its heading and its error."""
    text = "\n".join(lines)
    head = "\n".join(lines[:HEAD_LINES])[: HEAD_LINES * LINE]
    tail = "\n".join(lines[-TAIL_LINES:])[-TAIL_LINES * LINE :]
    hidden = len(text) - len(head) - len(tail)
    if full or hidden < 2 * LINE:
        return lines
    return f"{head}\n… {hidden:,} characters not shown; see --full …\n{tail}".split("\n")


def block(title: Text, text: str, full: bool) -> Text:
    lines = shortened(text.split("\n"), full) if text else []
    return Text("\n").join([title, *(styled(f"  {line}") for line in lines), Text()])


def message_block(message: dict[str, Any], note: str, full: bool) -> Text:
    role = message["role"]
    notes = " · ".join(filter(None, (note, message.get("tool_call_id"))))
    title = styled((role, f"bold {STYLES[role]}"), (f"  {one_line(notes)}" if notes else "", "dim"))
    return block(title, message_text(message), full)


def diff_lines(lines: Iterable[str]) -> list[Text]:
    return [styled((f"  {line}", _DIFF_STYLES.get(line[:1], "dim"))) for line in lines]


def change_lines(changes: Iterable[Change], full: bool) -> Iterator[Text]:
    """Under the event that made them."""
    for (seq, event, reason), made in groupby(changes, lambda c: (c.seq, c.event, c.reason)):
        yield styled((f"\n#{seq} {event}", "bold"), (reason and f"  {one_line(reason)}", "dim"))
        for brief, alike in groupby(made, lambda c: c.change == "removed" and not full):
            if brief:
                lines = [one_line(f"removed {_what(c)}: {c.before}", 76) for c in alike]
                yield from (styled((f"  {line}", "red")) for line in shortened(lines, full))
                continue
            for change in alike:
                yield styled(f"  {change.change} {_what(change)}")
                lines = shortened(line_diff(change.before or "", change.after or ""), full)
                yield from diff_lines(lines)


def _what(change: Change) -> str:
    what = _PARTS[change.part].format(one_line(change.name))
    return what if change.source in (None, change.seq) else f"{what} #{change.source}"
