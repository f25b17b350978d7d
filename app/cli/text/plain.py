"""Plain text for a terminal: what others wrote, made harmless, and figures as people read them."""

from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnlog.projections.session.usage import Usage

# Control characters and direction overrides become visible; tabs and line ends stay.
_VISIBLE = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\t\n"},
    0x7F: "\N{SYMBOL FOR DELETE}",
    **{code: f"\\x{code:02x}" for code in range(0x80, 0xA0)},
    **{code: f"\\u{code:04x}" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A))},
}


def harmless(text: str) -> str:
    return text.replace("\r\n", "\n").translate(_VISIBLE)


def one_line(text: str, width: int | None = None) -> str:
    line = harmless(" ".join(text[: width * 8 if width else None].split()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if 0 < cost < 0.0001:
        return "<$0.0001"
    return f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def cost_of(usage: "Usage") -> str:
    """A plus marks a sum that leaves out calls of unknown cost."""
    partly = usage.cost is not None and (usage.unpriced_calls or usage.unreported_calls)
    return dollars(usage.cost) + ("+" if partly else "")


def spent(usage: "Usage") -> str:
    tokens = usage.input + usage.output + usage.cache_read + usage.cache_write
    parts = [counted(usage.calls, "call")]
    if usage.calls > usage.unreported_calls:
        cached = f" ({usage.cache_read:,} cached)" if usage.cache_read else ""
        parts.append(counted(tokens, "token") + cached)
    if unknown := usage.unreported_calls + usage.unpriced_calls:
        more = f"{dollars(usage.cost)} + {counted(unknown, 'call')} of unknown cost"
        parts.append("cost unknown" if usage.cost is None else more)
    elif usage.calls:
        parts.append(dollars(usage.cost))
    return " · ".join(parts)


def when(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    if milliseconds < 60_000:
        return f"{milliseconds / 1000:.1f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
