"""Withholds NO_REPLY where it is a reply's last word, or its only one."""

TOKEN = "NO_REPLY"


class SilenceFilter:
    __slots__ = ("_held", "_last", "_match", "_spoken", "_trim")

    def __init__(self) -> None:
        self._held: list[str] = []  # kept as pieces, to be released as they came
        self._match = ""  # what is held of the token, and a space if any followed it
        self._last = " "  # the piece before the match
        self._spoken = False
        self._trim = False

    def drop_leading_space(self) -> None:
        """If the reply has not begun, lets it begin at its first visible character."""
        if not self._spoken and not self._match:
            self._held.clear()
            self._trim = True

    def skip(self, text: str) -> bool:
        """Takes note of text that leaves nothing to hold back. False for any other."""
        end = text.rstrip()[-len(TOKEN) :]
        if self._held or self._trim or "N" in end or not (end or (text and self._spoken)):
            return False
        self._last, self._spoken = text, True
        return True

    def feed(self, text: str) -> list[str]:
        if self.skip(text):
            return [text]
        if self._trim:
            text = text.lstrip()
            self._trim = not text
        if not text:
            return []
        window = self._match + text
        start = self._token_start(window)
        cut = start - len(self._match)
        self._match = window[start : start + len(TOKEN) + 1]
        if start == 0 or not (self._spoken or window[:start].strip()):
            self._held.append(text)  # space before the token is silent too, if nothing was said
            return []
        released = [*self._held, text[:cut]] if cut else self._held
        self._held = [text[cut:]] if self._match else []
        self._last = window[start - 1]
        self._spoken = True
        return released

    def finish(self) -> list[str]:
        released = [] if self._match.startswith(TOKEN) else self._held
        self._held, self._match = [], ""
        return released

    def _token_start(self, window: str) -> int:
        """Where a last word that is or may become the token begins; else the window's end."""
        start = window.rfind("N")
        if start < 0 or not (window[start - 1] if start else self._last[-1]).isspace():
            return len(window)
        word = window[start:]
        return start if TOKEN.startswith(word) or word.rstrip() == TOKEN else len(window)
