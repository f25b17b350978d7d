"""Colours, and text that is safe to print in them."""

from rich.text import Text

from turnlog.cli.text.plain import harmless

# Of statuses and roles.
STYLES = {
    "completed": "green",
    "running": "cyan",
    "waiting": "yellow",
    "interrupted": "yellow",
    "aborted": "yellow",
    "failed": "red",
    "system": "magenta",
    "user": "cyan",
    "assistant": "green",
    "tool": "yellow",
}


def styled(*parts: str | tuple[str, str]) -> Text:
    """Each part is made harmless, whoever wrote it."""
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((harmless(text), style) for text, style in pairs))
