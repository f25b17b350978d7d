"""No tool result crowds out the rest. The log keeps what is cut."""

from collections.abc import Iterator

from turnlog.core.policy import budget
from turnlog.core.policy.repair.scope import Scope, batches
from turnlog.events import Cut, RepairApplied
from turnlog.projections.session.context import Entry
from turnlog.projections.session.size import text_tokens

MIN_KEPT = 200  # characters
MARKER = 40  # room for the words that mark a cut


def oversized_results(scope: Scope) -> Iterator[RepairApplied]:
    for _, results in batches(scope.entries):
        allowed = budget.result_size(scope.state, len(results))
        for result in results:
            yield from truncated(result, allowed, "oversized_result")


def truncated(entry: Entry, allowed: int, rule: str) -> list[RepairApplied]:
    if entry.tokens <= allowed:
        return []
    text = entry.message.text
    tokens = max(text_tokens(text), 1)
    kept = max(len(text) * allowed // tokens - MARKER, MIN_KEPT)
    if len(text) <= kept + 2 * MARKER:
        return []
    reason = f"about {tokens} tokens, where the window has room for {allowed}"
    return [RepairApplied(rule, reason, (Cut(entry.id, kept - kept // 3, kept // 3),))]
