"""Rollouts of the Codex CLI.

A call has no id, and its usage comes after its items as a running total. A fork repeats its
parent's totals, so they are what a call is known by.
"""

import re
from typing import Any, Literal

from msgspec.structs import astuple, replace

from turnlog import events as ev
from turnlog.importers import values
from turnlog.importers.formats.codex.records import Info, Kinds, Payload, Record, Signature, Usage
from turnlog.importers.lines import Lines, parser
from turnlog.importers.reader import Reader
from turnlog.importers.spool import Spool
from turnlog.importers.transcript import Parts, Transcript

_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_RECORDS = ("session_meta", "turn_context", "compacted")
_PAYLOADS = ("message", "reasoning", "token_count", "turn_aborted", *_CALLS, *_RESULTS)
_FAILED = re.compile(r'(?:^Exit code: |^Process exited with code |"exit_code":)-?[1-9]', re.M)
_DATA_URL = re.compile(r"data:([\w/]+);base64,")
_parse = parser(Record)
_parse_signature = parser(Signature)
_parse_kinds = parser(Kinds)


class CodexReader(Reader):
    def __init__(self, lines: Lines, spool: Spool, time: int) -> None:
        super().__init__(lines, spool, time)
        self._transcript = Transcript(self.file_name, ev.SessionImported("codex"), spool)
        self._transcript.unique_call_ids = False
        self.transcripts.append(self._transcript)
        self._named = False
        self._model, self._provider = "unknown", "openai"
        self._totals: tuple[int, ...] = (0,) * 5
        self._last_total: Usage | None = None
        self._seen: dict[str, int] = {}
        self._reply: int | None = None  # the first node of a reply that may go on
        self._uncounted: int | None = None  # that of the last reply, until its usage comes
        self._models: list[tuple[int, str]] = []  # of each reply, while the file has no usage

    @staticmethod
    def recognises(line: str) -> bool:
        record = _parse_signature(line)
        if record.type == "event_msg":
            return bool(record.timestamp and record.payload)
        kinds = "session_meta", "turn_context", "response_item"
        return record.type in kinds and bool(record.payload)

    def take(self, line: str) -> None:
        try:
            record = _parse(line)
        except ValueError:
            kinds = _parse_kinds(line)
            inner = kinds.payload.get("type") if isinstance(kinds.payload, dict) else None
            if kinds.type in _RECORDS or inner in _PAYLOADS:
                raise
            self.leave_out(inner or kinds.type)
            return
        payload = record.payload
        if record.type == "response_item":
            self._add_item(payload, self.clock(record.timestamp), len(line))
        elif record.type == "event_msg":
            if payload.type == "token_count" and payload.info:
                self._add_usage(payload.info, self.clock(record.timestamp))
            elif payload.type == "turn_aborted" and self._uncounted is not None:
                call = replace(
                    self._call("aborted"), cause="aborted", message="the turn was aborted"
                )
                self._add_call(call, self.clock(record.timestamp))
        elif record.type == "turn_context":
            self._model = payload.model or self._model
        elif record.type == "compacted":
            self._add_compaction(payload, self.clock(record.timestamp), len(line))
        elif record.type != "session_meta":
            self.leave_out(record.type)
        elif not self._named:
            self._name(payload)
        elif payload.forked_from_id:
            # A fork of a fork copies its parent's header, which names an earlier original.
            origin = self._transcript.origin
            if origin.copied_from == payload.id:
                self._transcript.origin = replace(origin, copied_from=payload.forked_from_id)

    def finish(self) -> None:
        """Early versions recorded no usage, so there a call is known only by its reply."""
        nodes = self._transcript.nodes
        for index, model in self._models if not any(self._totals) else ():
            nodes[index].call = replace(self._call("uncounted"), model=model)

    def _name(self, meta: Payload) -> None:
        parent = meta.source
        for step in ("subagent", "thread_spawn", "parent_thread_id"):
            parent = parent.get(step) if isinstance(parent, dict) else None
        self._transcript.origin = ev.SessionImported(
            "codex", str(meta.cwd or ""), str(parent) if parent else None, meta.forked_from_id
        )
        self._transcript.name = str(meta.id or self._transcript.name)
        self._provider, self._named = meta.model_provider or self._provider, True

    def _add_item(self, item: Payload, time: int, size: int) -> None:
        identity, add = f"{time} {item.type} {item.call_id}", self._transcript.add
        if item.type in _RESULTS:
            text, images = self._content(item.output)
            failed = bool(_FAILED.search(text, 0, 200) or _FAILED.search(text, len(text) - 80))
            result = ev.Message("tool", text, images, call_id=item.call_id or "", is_error=failed)
            add(identity, time, result, size)
            self._reply = None
        elif item.type == "message" and item.role == "user":
            add(identity, time, ev.Message("user", *self._content(item.content)), size)
            self._reply = self._uncounted = None
        elif part := self._part_of_reply(item):
            node = add(identity, time, part, size, joins=self._reply)
            if self._reply is None:
                self._reply = self._uncounted = node
                self._models.append((node, self._model))
        else:
            self.leave_out(item.role or item.type)

    def _part_of_reply(self, item: Payload) -> ev.Message | None:
        model = f"{self._provider}/{self._model}"
        if item.type == "message" and item.role == "assistant":
            return ev.Message("assistant", self._content(item.content)[0], model=model)
        if item.type == "reasoning":
            thought = self._content(item.summary)[0] or self._content(item.content)[0]
            return ev.Message("assistant", reasoning=thought, model=model)
        if item.type not in _CALLS:
            return None
        given = {"input": item.input} if item.input is not None else item.arguments or item.action
        arguments = given if isinstance(given, str) else values.as_json(given)
        call = ev.ToolCall(item.call_id or "", item.name or "shell", arguments)
        return ev.Message("assistant", calls=(call,), model=model)

    def _add_usage(self, info: Info, time: int) -> None:
        if info.total_token_usage and info.total_token_usage == self._last_total:
            return
        before, self._last_total = self._totals, info.total_token_usage
        last = _counts(info.last_token_usage)
        if totals := _counts(info.total_token_usage):
            # A total that fell began again from nothing.
            fell = totals[0] < before[0]
            last = last or (totals if fell else tuple(map(int.__sub__, totals, before)))
        elif last:
            totals = tuple(map(int.__add__, before, last))
        if not (totals and last) or totals == before:
            return
        self._totals = totals
        prompt, read, written, output, reasoning = (max(count, 0) for count in last)
        read = min(read, prompt)
        written = min(written, prompt - read)
        usage = ev.Tokens(prompt - read - written, output, read, written, min(reasoning, output))
        if values.reported(usage):
            self._add_call(replace(self._call("counted"), usage=usage), time)

    def _call(self, kind: Literal["counted", "aborted", "uncounted"]) -> ev.ImportedCall:
        identity = f"codex {kind} {self._totals}"
        repeats = self._seen[identity] = self._seen.get(identity, -1) + 1
        call_id = values.digest(f"{identity} {repeats}")
        thread = values.digest(self._transcript.name)
        return ev.ImportedCall(call_id, self._model, self._provider, thread)

    def _add_call(self, call: ev.ImportedCall, time: int) -> None:
        self._transcript.add(call.id, time, None, call=call, joins=self._uncounted)
        self._reply = self._uncounted = None

    def _add_compaction(self, payload: Payload, time: int, size: int) -> None:
        """All that replaced the history becomes the summary."""
        history = payload.replacement_history or ()
        texts = [self._content(i.content)[0] for i in history if i.role in ("user", "assistant")]
        if payload.message and not any(str(payload.message) in text for text in texts):
            texts.append(str(payload.message))
        compaction = ev.CompactionImported("\n\n".join(filter(None, texts)))
        self._transcript.add(f"{time} compaction", time, compaction, size)
        self._reply = self._uncounted = None

    def _content(self, content: Any) -> tuple[str, tuple[ev.Image, ...]]:
        if isinstance(content, str) or content is None:
            return content or "", ()
        if not isinstance(content, list):
            return values.as_json(content), ()
        parts = Parts()
        for part in (part for part in content if isinstance(part, dict)):
            if isinstance(url := part.get("image_url"), str):
                found = _DATA_URL.match(url)
                parts.add_image(found and self._transcript.image(found[1], url[found.end() :]))
            elif isinstance(part.get("text"), str):
                parts.texts.append(part["text"])
        return parts.text, parts.images


def _counts(usage: Usage | None) -> tuple[int, ...] | None:
    return tuple(count or 0 for count in astuple(usage)) if usage else None
