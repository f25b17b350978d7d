"""Tool calls have unique, well-formed ids, a plain name and a JSON object for arguments."""

import re
from collections.abc import Iterator
from hashlib import sha256
from itertools import count

from msgspec.structs import replace

from turnlog.core.policy.arguments import parse_arguments
from turnlog.core.policy.repair.scope import Scope, batches
from turnlog.events import Patch, RepairApplied, ToolCall

_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def call_ids(scope: Scope) -> Iterator[RepairApplied]:
    state = scope.state
    wants_short = state.run.model.name.startswith("mistral/") or "short_ids" in state.demands
    well_formed = _MISTRAL_ID if wants_short else _ID
    seen: set[str] = set()

    def is_free(call_id: str) -> bool:
        return call_id not in seen and call_id not in scope.call_ids

    for reply, results in batches(scope.entries):
        calls, edits = list(reply.message.calls), []
        for index, call in enumerate(calls):
            if not (is_free(call.id) and well_formed.fullmatch(call.id)):
                new_id = next(filter(is_free, _fresh_ids(reply.id, index)))
                calls[index] = replace(call, id=new_id)
                edits.append(Patch(results[index].id, call_id=new_id))
            seen.add(calls[index].id)
        if edits:
            reason = "a call's id was reused or ill-formed"
            yield RepairApplied("call_id", reason, (Patch(reply.id, calls=tuple(calls)), *edits))


def _fresh_ids(seq: int, index: int) -> Iterator[str]:
    return (sha256(f"{seq}.{index}.{n}".encode()).hexdigest()[:9] for n in count())


def broken_calls(scope: Scope) -> Iterator[RepairApplied]:
    for entry in scope.entries:
        calls = tuple(map(_mended, entry.message.calls))
        if calls != entry.message.calls:
            reason = "providers refuse a call whose name or arguments are ill-formed"
            yield RepairApplied("broken_call", reason, (Patch(entry.id, calls=calls),))


def _mended(call: ToolCall) -> ToolCall:
    name = _NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed"
    try:
        parse_arguments(call.arguments)
    except ValueError:
        return replace(call, name=name, arguments="{}")
    return call if name == call.name else replace(call, name=name)
