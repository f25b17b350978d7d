"""Phrases for one failure, or for several of a kind."""

from collections import Counter
from collections.abc import Sequence

from turnlog.cli.text.plain import dollars, duration, one_line
from turnlog.projections.diagnosis.failures import Failure


def where(alike: Sequence[Failure]) -> str:
    last = alike[-1]
    if len(alike) > 1:
        facts = [f"{len(alike):,} times ({seqs([failure.seq for failure in alike])})"]
    else:
        numbers = {"attempt": last.attempt, "call": last.call}
        facts = [f"{noun} {number}" for noun, number in numbers.items() if number]
    facts += [last.model or "", f"key {last.key}" if last.key else ""]
    facts.append(f"HTTP {last.http_status}" if last.http_status else "")
    return one_line(" · ".join(filter(None, facts)))


def then(alike: Sequence[Failure]) -> str:
    counts = Counter(failure.action for failure in alike)
    phrases = []
    for action, last in {failure.action: failure for failure in alike}.items():
        if last.action_seq is None:
            phrases.append(last.remedy)
        elif counts[action] == 1:
            phrases.append(f"{last.remedy} (#{last.action_seq})")
        else:
            row = phrases.ACTIONS.get(action)
            remedy = row.done_often if row and row.done_often else last.remedy
            phrases.append(f"{remedy} ({counts[action]:,} times, last #{last.action_seq})")
    return one_line("; ".join(phrases))


def lost(alike: Sequence[Failure]) -> str:
    times = [failure.lost_ms for failure in alike if failure.lost_ms is not None]
    costs = [failure.lost_cost for failure in alike if failure.lost_cost is not None]
    money = dollars(sum(costs)) + (" or more" if len(costs) < len(alike) else "")
    time = duration(sum(times)) + (" or more" if len(times) < len(alike) else "")
    return f"{time if times else 'time unknown'} · {money if costs else 'cost unknown'}"


def seqs(numbers: Sequence[int]) -> str:
    named = [f"#{seq}" for seq in numbers]
    return ", ".join(named if len(named) <= 4 else [*named[:2], "…", named[-1]])
