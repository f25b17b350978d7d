"""Transcripts of Claude Code, with those of its sub-agents.

Parallel tool calls and progress notes make its records a tree where the conversation is a line.
So records follow each other in file order, and only a prompt that undoes another starts a branch.
"""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from turnlog import events as ev
from turnlog.core.models.catalog import provider_of
from turnlog.importers import values
from turnlog.importers.formats.claude.records import Block, Message, Record, Signature, Usage
from turnlog.importers.lines import Lines, parser
from turnlog.importers.reader import Reader
from turnlog.importers.spool import Spool
from turnlog.importers.transcript import ROOT, Parts, Transcript

_TYPES = {"user", "assistant", "system"}
_parse = parser(Record)
_parse_signature = parser(Signature)


@dataclass(eq=False, slots=True)
class _Thread:
    """The main conversation, or a sub-agent's."""

    transcript: Transcript
    agent: str | None
    model: str = "unknown"
    last_prompt: int = ROOT
    linked: bool = False  # its records name their parents
    tokens_before: int | None = None  # of the compaction whose summary comes next
    replies: dict[str, int] = field(default_factory=dict)  # the first node of each, on this branch


class ClaudeReader(Reader):
    def __init__(self, lines: Lines, spool: Spool, time: int) -> None:
        super().__init__(lines, spool, time)
        self._session, self._cwd = self.file_name, ""
        self._threads: dict[str | None, _Thread] = {}
        self._tips: dict[str | None, tuple[_Thread, int]] = {}  # after each record, by uuid

    @staticmethod
    def recognises(line: str) -> bool:
        record = _parse_signature(line)
        if record.type in ("user", "assistant"):
            return bool(record.message and (record.session_id or record.uuid))
        if record.type == "summary":
            return bool(record.leaf_uuid)
        return record.type in ("file-history-snapshot", "queue-operation")

    @staticmethod
    def is_sub_agent(line: str) -> bool:
        return _parse_signature(line).is_sidechain is True

    def take(self, line: str) -> None:
        record = self.parse_known(_parse, line, _TYPES)
        if record and record.type not in _TYPES:
            self.leave_out(record.type)
        if record is None or not (record.uuid or record.type in _TYPES):
            return
        # A resumed session's file opens with records of the one that it resumes.
        self._session, self._cwd = record.session_id or self._session, self._cwd or record.cwd or ""
        if record.uuid in self._tips:
            return
        thread = self._thread(record)
        if record.type == "system":
            self._add_note(thread, record)
        elif record.type in _TYPES:
            if record.message is None:
                raise ValueError(f"a record of type {record.type} has no message")
            add = self._add_reply if record.type == "assistant" else self._add_input
            add(thread, record, record.message, len(line))
        thread.linked = thread.linked or record.parent_uuid in self._tips
        if record.uuid:
            self._tips[record.uuid] = thread, thread.transcript.tip

    def finish(self) -> None:
        for thread in self._threads.values():
            parent = self._session if thread.agent else None
            thread.transcript.origin = ev.SessionImported("claude-code", self._cwd, parent, parent)
            thread.transcript.name = f"{parent}.agent-{thread.agent}" if parent else self._session
            self.transcripts.append(thread.transcript)
        self.transcripts.sort(key=lambda transcript: bool(transcript.origin.parent))

    def _thread(self, record: Record) -> _Thread:
        agent = None
        if record.is_sidechain:
            # Early versions kept sub-agents in the session's own file, with no id.
            above = self._tips.get(record.parent_uuid)
            agent = record.agent_id or (above and above[0].agent) or (record.uuid or "0")[:8]
        if agent not in self._threads:
            transcript = Transcript("", ev.SessionImported("claude-code"), self.spool)
            self._threads[agent] = _Thread(transcript, agent)
        return self._threads[agent]

    def _add_note(self, thread: _Thread, record: Record) -> None:
        if record.subtype == "compact_boundary" and record.compact_metadata:
            thread.tokens_before = record.compact_metadata.pre_tokens
        elif record.subtype == "api_error":
            time, error = self.clock(record.timestamp), record.error
            status = error.get("status") if isinstance(error, dict) else None
            body = error.get("error", error) if isinstance(error, dict) else error
            text = body if isinstance(body, str) else values.as_json(body)
            cause, message = values.failure(text, status if type(status) is int else None)
            identity = record.uuid or f"{time} error"
            call = ev.ImportedCall(
                values.digest(identity), thread.model, "anthropic", cause=cause, message=message
            )
            thread.transcript.add(identity, time, None, call=call)
        else:
            self.leave_out(record.subtype or record.type)

    def _add_input(self, thread: _Thread, record: Record, message: Message, size: int) -> None:
        time, transcript = self.clock(record.timestamp), thread.transcript
        identity, blocks = record.uuid or f"{time} user", _blocks(message.content)
        results = [block for block in blocks if block.type == "tool_result"]
        for block in results:
            content = _content(transcript, _blocks(block.content))
            call_id, failed = block.tool_use_id or "", bool(block.is_error)
            result = ev.Message("tool", *content, call_id=call_id, is_error=failed)
            transcript.add(identity, time, result, size // len(results))
        text, images = _content(transcript, blocks)
        if record.is_compact_summary:
            compaction = ev.CompactionImported(text, None, thread.tokens_before)
            transcript.add(identity, time, compaction, size)
            thread.tokens_before = None
        elif text or images:
            is_prompt = not (results or record.is_meta)
            if is_prompt:
                self._rewind(thread, record)
            transcript.add(identity, time, ev.Message("user", text, images), size)
            thread.last_prompt = transcript.tip if is_prompt else thread.last_prompt

    def _rewind(self, thread: _Thread, prompt: Record) -> None:
        start = (thread, ROOT) if thread.linked and not prompt.parent_uuid else (None, ROOT)
        owner, tip = self._tips.get(prompt.parent_uuid, start)
        if owner is thread and tip < thread.last_prompt:
            thread.transcript.tip = tip
            thread.replies.clear()

    def _add_reply(self, thread: _Thread, record: Record, message: Message, size: int) -> None:
        time, transcript = self.clock(record.timestamp), thread.transcript
        identity, blocks = record.uuid or f"{time} reply", _blocks(message.content)
        calls, thoughts, signed = [], [], []
        for block in blocks:
            if block.type == "tool_use":
                arguments = values.as_json(block.input)
                calls.append(ev.ToolCall(block.id or "", block.name or "", arguments))
            elif block.type == "thinking":
                thoughts.append(block.thinking or "")
                if block.signature:
                    signed.append(ev.Thinking(thoughts[-1], block.signature))
            elif block.type == "redacted_thinking":
                signed.append(ev.Thinking(redacted=str(block.data)))
        text, failed = _content(transcript, blocks)[0], bool(record.is_api_error_message)
        if message.model == "<synthetic>":
            transcript.add(identity, time, ev.Message("assistant", text, unfinished=failed), size)
            return
        if thread.model == "unknown" and message.model:
            _name_model(transcript, message.model)
        model = thread.model = message.model or thread.model
        provider = provider_of(model)
        name = f"{provider}/{model}" if provider and "/" not in model else model
        reasoning = "\n\n".join(thoughts)
        reply = ev.Message("assistant", text, (), tuple(calls), reasoning, tuple(signed), name)
        usage = _tokens(message.usage) if message.usage else None
        call = ev.ImportedCall(
            values.digest(message.id or identity),
            model,
            provider,
            values.digest(record.request_id) if record.request_id else "",
            usage=usage,
            cost=record.cost if usage else None,
        )
        joins = thread.replies.get(call.id + call.request)
        node = transcript.add(identity, time, reply, size, call, joins)
        thread.replies.setdefault(call.id + call.request, node)


def _name_model(transcript: Transcript, model: str) -> None:
    """An error names no model, so those before the first reply take that reply's."""
    for node in transcript.nodes:
        if node.call and node.call.model == "unknown":
            node.call = replace(node.call, model=model)


def _blocks(content: Any) -> list[Block]:
    if not isinstance(content, list):
        text = content if isinstance(content, str) or content is None else values.as_json(content)
        return [Block("text", text)]
    if content and not isinstance(content[0], Block):
        return msgspec.convert(content, list[Block])
    return content


def _content(transcript: Transcript, blocks: list[Block]) -> tuple[str, tuple[ev.Image, ...]]:
    parts = Parts()
    for block in blocks:
        if block.type == "image":
            source = block.source if isinstance(block.source, dict) else {}
            parts.add_image(transcript.image(source.get("media_type"), source.get("data")))
        elif block.text:
            parts.texts.append(block.text)
    return parts.text, parts.images


def _tokens(used: Usage) -> ev.Tokens | None:
    written = used.cache_creation_input_tokens or 0
    for_an_hour = used.cache_creation.ephemeral_1h_input_tokens if used.cache_creation else 0
    counts = used.input_tokens or 0, used.output_tokens or 0, used.cache_read_input_tokens or 0
    return values.reported(ev.Tokens(*counts, written, 0, min(for_an_hour or 0, written)))
