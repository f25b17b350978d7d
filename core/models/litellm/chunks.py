"""litellm's chunks in turnlog's terms, and the few of them that are kept to read the usage from."""

from typing import Any

import msgspec
from litellm.litellm_core_utils.streaming_chunk_builder_utils import ChunkProcessor

from turnlog.core.models.litellm.tap import Tap
from turnlog.projections.protocols.chat.chunks import (
    CallFragment,
    Choice,
    Chunk,
    Delta,
    ThinkingFragment,
)
from turnlog.projections.protocols.gemini import signatures
from turnlog.projections.protocols.reply import too_large
from turnlog.projections.protocols.sse import MAX_STREAM_LINES

MAX_KEPT_CHUNKS = 250_000  # of some 4 KB each
_ENDS = 16  # how many chunks are kept at each end of a reply


class KeptChunks(list[Any]):
    """Stands in for the list in which litellm keeps every chunk, also those it does not pass on.

    It stays empty unless litellm's callbacks or its cache want the `whole` reply.
    """

    def __init__(self, tap: Tap, whole: bool) -> None:
        self._tap = tap
        self.whole = whole
        self._count = 0
        self._ends: list[Any] = []  # and the last chunk between them that has usage

    def append(self, chunk: Any) -> None:
        self._count += 1
        limit = MAX_KEPT_CHUNKS if self.whole else MAX_STREAM_LINES
        if self._count > limit:
            raise self._tap.fail(too_large(limit, "chunks"))
        if self.whole:
            super().append(chunk)
        self._ends.append(chunk)
        if len(self._ends) > 2 * _ENDS and _has_usage(dropped := self._ends.pop(_ENDS)):
            self._ends[_ENDS - 1] = dropped

    def reported_usage(self) -> dict[str, Any] | None:
        """The usage that the provider reported, without litellm's guesses at what it left out.

        litellm guesses as it adds the chunks up, so here it gets no text to count. Some routes
        guess before that, so a count also has to be one that the tap saw on the wire.
        """
        if self._tap.lacks("prompt") or not any(map(_has_usage, self._ends)):
            return None
        usage = ChunkProcessor(self._ends).calculate_usage(
            self._ends, "", completion_output="", reasoning_tokens=0, count_prompt_tokens=lambda: 0
        )
        details = usage.completion_tokens_details
        if details and details.reasoning_tokens and self._tap.lacks("reasoning"):
            details.reasoning_tokens, details.text_tokens = 0, usage.completion_tokens
        if not usage.prompt_tokens:  # zeros stand for no report
            return None
        return usage.model_dump(mode="json", exclude_none=True, warnings=False)


def chunk_of(chunk: Any) -> Chunk:
    """All but the finish reason and the usage, which litellm may have made up."""
    choices = []
    for choice in chunk.choices:
        # A missing attribute is slow to ask pydantic for.
        fields = vars(choice.delta) | (choice.delta.model_extra or {})
        delta = Delta(fields.get("content"), fields.get("refusal"), fields.get("reasoning_content"))
        if calls := fields.get("tool_calls"):
            delta.tool_calls = [_fragment(call) for call in calls]
        if blocks := fields.get("thinking_blocks"):
            delta.thinking_blocks = msgspec.convert(blocks, list[ThinkingFragment])
        choices.append(Choice(choice.index, delta))
    return Chunk(id=chunk.id, model=chunk.model, choices=choices)


def _has_usage(chunk: Any) -> bool:
    return bool((chunk.model_extra or {}).get("usage") or vars(chunk).get("usage"))


def _fragment(call: Any) -> CallFragment:
    fragment = msgspec.convert(call, CallFragment, from_attributes=True)
    if fragment.id:
        fragment.id = fragment.id.partition(signatures.IN_ID)[0]
    return fragment
