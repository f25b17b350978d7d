"""Finds the provider's words and codes inside the envelopes of an error reply."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

MAX_BODY = 256_000  # characters read of a body
MAX_WORDING = 4_000  # characters that the patterns see
MAX_MESSAGE = 1_000  # characters kept in the event
MAX_DEPTH = 12

# Best first: a gateway's `raw` holds the provider's reply, and its `message` only points there.
_MESSAGE_KEYS = (
    *("raw", "error", "errors", "message", "msg", "detail", "status_msg", "error_msg"),
    *("errormessage", "error_message", "error_description", "base_resp", "response", "data"),
)
_CODE_KEYS = {"code", "type", "status", "reason", "error_type", "status_code", "__type"}
_ECHO_KEYS = {"input", "request", "messages", "failed_generation", "flagged_input"}
_GATEWAY_PREFIX = r"(?i)^\W*$|error|exception|upstream|data:|\b[45]\d\d\b"
_LITELLM_FRAME = (
    r"^litellm\.(?:[\w.]+(?:Error|Exception)(?::| -)? )+(?:- )?"
    r"|\.? ?(?:Received Model Group=|No fallback model group|model=\S{1,99} context_window_f).*"
)
# Quotes, and what would read as the subject of the complaint: parts of a model's name, and links
# other than those that tell a rate limit from an empty account.
_NOISE = (
    r"[`'\"\\\u2018\u2019\u201c\u201d]|-(?:thinking|reasoning|vision|image)\b"
    r"|https?://(?!\S{0,99}(?:rate|token)-limit)\S+"
)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int | None  # None unless it reports an error
    message: str
    wording: str  # the message in lower case without quotes, for patterns
    codes: tuple[str, ...]  # letters and digits only, in lower case, innermost first
    fields: Mapping[str, str]  # other values by lower-case key, such as `param` and `n_ctx`

    def says(self, *patterns: str) -> bool:
        return any(re.search(pattern, self.wording) for pattern in patterns)


def read_reply(status: int | None, body: str, headers: Mapping[str, str]) -> Reply:
    tree = _opened(body[:MAX_BODY], MAX_DEPTH)
    pairs = [*_leaves(tree), ("type", headers.get("x-amzn-errortype", "").partition(":")[0])]
    words = _one_line(_words(tree) or body[:MAX_BODY])
    wrappers = re.findall(r"litellm\.(\w{1,40}Error):", body[:1000])
    words = re.sub(_LITELLM_FRAME, "", words) or words or _no_words(status)
    codes = [*(value for key, value in pairs if key in _CODE_KEYS), *wrappers]
    fields: dict[str, list[str]] = {}
    for key, value in pairs:
        fields.setdefault(key, []).append(value[:200].lower())
    return Reply(
        status=status if status and status >= 400 else None,
        message=words if len(words) <= MAX_MESSAGE else words[: MAX_MESSAGE - 1] + "…",
        wording=re.sub(_NOISE, "", words.lower()),
        codes=tuple(re.sub(r"\..*|[\W_]", "", code[:80].lower()) for code in codes),
        fields={key: " ".join(values)[:MAX_WORDING] for key, values in fields.items()},
    )


def _opened(value: Any, depth: int) -> Any:
    """The value with lower-case keys, and with each reply that a string quotes parsed in place."""
    if depth == 0:
        return None
    if isinstance(value, dict):
        items = ((key.lower(), item) for key, item in value.items() if isinstance(key, str))
        return {key: _opened(item, depth - 1) for key, item in items if key not in _ECHO_KEYS}
    if isinstance(value, list):
        return [_opened(item, depth - 1) for item in value[:20]]
    if isinstance(value, str) and (quoted := _quoted_reply(value)):
        opened = _opened(quoted, depth - 1)
        if _words(opened) or value.lstrip("\ufeff \r\n").startswith(("{", "[{")):
            return opened
    return value


def _quoted_reply(text: str) -> Any:
    """The JSON, or Python's print of it, that follows a gateway's prefix."""
    start = re.search(r"(?:\bb?['\"])?(?:\[\s{0,20})?\{\s{0,20}\\?[\"'n]", text[:1000])
    if not start or _is_html(text):
        return None
    if not re.search(_GATEWAY_PREFIX, text[: start.start()]):
        return None  # the message only mentions some JSON
    rest = text[start.start() :].lstrip("b'\"")
    for candidate in (rest, _unescaped(rest), _as_json(rest)):
        try:
            return json.JSONDecoder(strict=False).raw_decode(candidate)[0]
        except (ValueError, RecursionError):
            continue
    return None


def _unescaped(printed_bytes: str) -> str:
    return re.sub(r"\\([\\'n])", lambda m: "\n" if m[1] == "n" else m[1], printed_bytes)


def _as_json(printed_dict: str) -> str:
    def respelled(token: re.Match[str]) -> str:
        if token[0].startswith("'"):
            return '"' + token[1].replace("\\'", "'").replace('"', '\\"') + '"'
        return {"None": "null", "True": "true", "False": "false"}.get(token[0], token[0])

    tokens = r"""'((?:[^'\\]|\\.)*+)'?|"(?:[^"\\]|\\.)*+"?|None|True|False"""
    return re.sub(tokens, respelled, printed_dict)


def _words(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(dict.fromkeys(filter(None, map(_words, value))))
    if not isinstance(value, dict):
        return value.strip() if isinstance(value, str) else ""
    if isinstance(value.get("loc"), list):  # a validation error names its field apart
        return ".".join(map(str, value["loc"])) + ": " + _words(value.get("msg"))
    if isinstance(value.get("metadata"), dict):
        value = {**value, "raw": value["metadata"].get("raw")}
    found = {key: words for key in _MESSAGE_KEYS if (words := _words(value.get(key)))}
    if isinstance(value.get("error"), str) and "raw" not in found:
        # Beside a message, a bare `error` is a heading such as "Bad Request".
        return ": ".join(
            dict.fromkeys(found[key] for key in ("error", "message", "detail") if key in found)
        )
    return next(iter(found.values()), "")


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every plain value with its key, those of inner objects first."""
    if isinstance(value, dict):
        for name in sorted(value, key=lambda name: not isinstance(value[name], dict | list)):
            yield from _leaves(value[name], name)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif value is not None:
        yield key, str(value)


def _is_html(text: str) -> bool:
    return text.lstrip("\ufeff \t\r\n").startswith("<")


def _one_line(text: str) -> str:
    if _is_html(text):
        import html

        text = re.sub(r"(?is)<(script|style|svg)\b.*?(?:</\1>|\Z)|<[^<>]*+>", "\0", text)
        text = " ".join(dict.fromkeys(part.strip() for part in text.split("\0")))
        text = html.unescape(text[:MAX_WORDING])
    text = " ".join(text.split())[:MAX_WORDING]
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _no_words(status: int | None) -> str:
    from http import HTTPStatus

    if status is None:
        return "The stream reported an error with no message"
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    return f"HTTP {status}{phrase} with no message"
