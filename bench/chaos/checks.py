"""Holds the log against what happened outside it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple
from zlib import crc32

import turnlog
from model import orders_marked
from turnlog import events as ev
from turnlog.store import inbox
from turnlog.store.opening import connect

_REPEATABLE = ("look",)
_UNENDED = "SELECT status, session FROM runs WHERE ended IS NULL"
_COUNTED = {
    "run.started": "runs",
    "run.resumed": "takeovers and approved resumes",
    "approval.decided": "approvals decided",
    "compaction.finished": "compactions",
    "model.failed": "failed model calls",
}


class Evidence(NamedTuple):
    accepted: dict[str, list[str]]  # each session's orders, as they got their 202
    aborted: list[str]  # the runs that a client asked to abort
    ledger: list[str]  # tool, order, session and call id of each effect


def approves(session: str, request: int) -> bool:
    """The clients' verdict, which is the same however often they are asked."""
    return crc32(f"{session} {request}".encode()) % 4 > 0


def unfinished(location: str) -> list[str]:
    with closing(connect(location, "read")) as db, db.snapshot():
        runs = [f"a run is {status} in {session}" for status, session in db.query(_UNENDED)]
        return runs + [f"work is left in {name}" for name in inbox.unfinished_sessions(db)]


def audit(location: str, evidence: Evidence) -> tuple[dict[str, int], list[str]]:
    """The figures, and all that is wrong."""
    figures, problems = Counter(), unfinished(location)
    effects = defaultdict(list)
    for name, order, session, call in map(str.split, evidence.ledger):
        effects[session].append(_Effect(name, order, call))
    with turnlog.open(location) as log:
        problems += [f"verify: {problem}" for problem in log.verify().problems]
        logged = {row["session"] for row in log.sql("SELECT session FROM sessions")}
        for session in sorted(logged | evidence.accepted.keys() | effects.keys()):
            records = list(log.events(session, deltas=False)) if session in logged else []
            story = _Story(session, records)
            found = [
                *story.messages(evidence.accepted.get(session, []), figures),
                *story.endings(evidence.aborted, figures),
                *story.effects(effects[session], figures),
            ]
            replay = log.check_replay(session) if records else None
            if replay and (not replay.identical or replay.unchecked):
                found.append(f"replay: {replay.reason or replay.unchecked}")
            problems += [f"{session}: {problem}" for problem in found]
            figures.update(_COUNTED[each.type] for each in records if each.type in _COUNTED)
    return dict(sorted(figures.items())), problems


class _Effect(NamedTuple):
    tool: str
    order: str
    call: str


def _is_progress(event: ev.Event) -> bool:
    if isinstance(event, ev.ModelFailed):
        return event.cause != "interrupted"
    if isinstance(event, ev.ToolFinished):
        return event.outcome == "ok"
    return isinstance(event, ev.ModelResponded | ev.ApprovalDecided)


class _Story:
    """One session's events. It reads them afresh, so that a fault in a fold cannot hide itself."""

    def __init__(self, session: str, records: list[ev.Record]) -> None:
        self._session, self._records = session, records
        self._ends = {r.run: r.event for r in self._of(ev.RunFailed | ev.RunAborted)}
        self._is_helper = any(r.event.parent for r in self._of(ev.RunStarted))

    def _of(self, kind: type) -> list[ev.Record]:
        return [record for record in self._records if isinstance(record.event, kind)]

    def messages(self, accepted: list[str], figures: Counter) -> Iterator[str]:
        queued = self._of(ev.InputQueued)
        if (orders := [record.event.id for record in queued]) != accepted:
            yield f"the messages {accepted} were accepted, and the log has {orders}"
        taken = [(seq, r.run) for r in self._of(ev.InputAdded) for seq in r.event.queued]
        answers = Counter(
            order
            for record in self._of(ev.ModelResponded)
            for order in orders_marked("done", record.event.text)
        )
        for record in queued:
            message, runs = record.event, [run for seq, run in taken if seq == record.seq]
            # A steer that nobody took is excused by the abort of the run that it was meant for.
            meant_for = [record.run, getattr(message, "for_run", None)] * (message.mode == "steer")
            figures["messages accepted"] += 1
            if len(runs) == answers[message.id] == 1:
                figures["messages answered once"] += 1
            elif len(runs) < 2 and not answers[message.id] and self._aborted(runs or meant_for):
                figures["messages unanswered, as their run was aborted"] += 1
            elif len(runs) == 1 and not answers[message.id] and self._was_given_up(runs[0]):
                figures["messages unanswered, as their run was given up"] += 1
            else:
                yield f"{message.id} is in {len(runs)} prompts and {answers[message.id]} answers"

    def _aborted(self, runs: list[str | None]) -> bool:
        return any(run in self._ends and self._ends[run].cause == "aborted" for run in runs)

    def _was_given_up(self, run: str | None) -> bool:
        """Rightly, that is: after three resumes with no progress, and a fourth that closes it."""
        resumes = 0
        for event in (record.event for record in self._records if record.run == run):
            resumes += isinstance(event, ev.RunResumed) - isinstance(event, ev.RunSuspended)
            resumes *= not _is_progress(event)
        return resumes > 3 and run in self._ends and "gave up" in self._ends[run].message

    def endings(self, aborted: list[str], figures: Counter) -> Iterator[str]:
        interrupted = {r.run for r in self._of(ev.InputQueued) if r.event.mode == "interrupt"}
        figures["runs of sub-agents"] += len(self._of(ev.RunStarted)) * self._is_helper
        for run, end in self._ends.items():
            # A sub-agent's run ends with its parent's call.
            is_asked_for = self._is_helper or run in interrupted or run in aborted
            causes = ("aborted", "interrupted") if self._is_helper else ("aborted",)
            if self._was_given_up(run):
                figures["runs given up"] += 1
            elif not (is_asked_for and end.cause in causes):
                yield f"run {run} ended with {end.cause}: {end.message}"

    def effects(self, effects: list[_Effect], figures: Counter) -> Iterator[str]:
        started, succeeded, allowed, reply, verdict = set(), set(), set(), 0, False
        for record in self._records:
            event = record.event
            call = f"{record.run}-{reply}-{getattr(event, 'index', '')}"
            if isinstance(event, ev.ModelResponded):
                reply, verdict = record.seq, False
            elif isinstance(event, ev.ApprovalRequested):
                verdict = approves(self._session, record.seq)
            elif isinstance(event, ev.ToolStarted):
                started.add(call)
                allowed |= {call} if verdict else set()
            elif isinstance(event, ev.ToolFinished):
                figures["tool outcomes unknown"] += event.outcome == "unknown"
                if event.outcome == "ok" and event.name in ("look", "pay", "refund"):
                    succeeded.add(call)
        for call in sorted(succeeded - {effect.call for effect in effects}):
            yield f"call {call} succeeded in the log, and had no effect"
        first_calls: dict[str, str] = {}
        for tool, order, call in effects:
            if call not in started:
                yield f"{tool} {order} ran, and the log does not have its start"
            if tool == "refund" and call not in allowed:
                yield f"{tool} {order} ran, and was not approved"
            if order not in first_calls:
                first_calls[order] = call
                figures["effects"] += 1
            elif tool in _REPEATABLE and first_calls[order] == call:
                figures["idempotent calls run again"] += 1
            else:
                yield f"{tool} {order} ran again"
