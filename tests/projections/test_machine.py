import re
from typing import get_args

import pytest

from support.needs import ROOT
from turnlog import events as ev
from turnlog.core.policy.recovery import LADDER
from turnlog.events.base import EVENT_TYPES
from turnlog.events.errors import IllegalEventError
from turnlog.projections import machine
from turnlog.store.writing.appender import Appender

OPTIONS = ev.Options((ev.ModelChoice("m"),), 1, 0, 2, 0.0)
CALLS = (ev.ToolCall("a", "pay", "{}"), ev.ToolCall("b", "pay", "{}"))
TO_A_BATCH = [
    ev.RunStarted("r", 1, OPTIONS),
    ev.InputAdded("Go."),
    ev.ModelRequested("m", "", 1),
    ev.ModelResponded("tool_calls", calls=CALLS),
]
STARTED, FINISHED = ev.ToolStarted(0, "pay"), ev.ToolFinished(0, "pay", "ok", "")


@pytest.mark.parametrize(
    "events",
    [
        [ev.InputAdded("no run has started")],
        [*TO_A_BATCH[:3], ev.RunCompleted()],
        [*TO_A_BATCH, FINISHED, ev.ModelRequested("m", "", 1)],
        [*TO_A_BATCH, STARTED, STARTED],
        [*TO_A_BATCH, FINISHED, FINISHED],
        [*TO_A_BATCH, ev.ApprovalRequested((0,)), ev.ToolStarted(1, "pay")],
        [*TO_A_BATCH, ev.ApprovalRequested((0,)), ev.ApprovalDecided("x", denied=(0,)), STARTED],
    ],
)
def test_an_illegal_event_is_refused_before_it_is_appended(events):
    appender = Appender.for_new_session("s")
    *legal, illegal = events
    for event in legal:
        appender.append(event)
    with pytest.raises(IllegalEventError):
        appender.append(illegal)
    assert len(appender.take().events) == appender.state.seq == len(legal)


def test_every_event_has_a_row_and_every_cause_a_remedy():
    assert {trigger for _, trigger, _, _ in machine.TABLE} | {*machine.NOTES} == set(EVENT_TYPES)
    assert set(LADDER) == set(get_args(ev.Cause))


def quoted(text):
    return set(re.findall(r"`([\w.]+)`", text))


def test_the_docs_show_this_machine_these_events_and_these_causes():
    architecture, log, failures = (
        (ROOT / "docs" / f"{page}.md").read_text() for page in ("architecture", "log", "failures")
    )
    assert machine.diagram() in architecture and set(machine.NOTES) <= quoted(architecture)
    assert set(LADDER) <= quoted(failures)
    rows = re.findall(r"^\| (`\w+\.\w+`.*?)\|.*\|(.*)\|$", log, re.MULTILINE)
    documented = {name: quoted(fields) for names, fields in rows for name in quoted(names)}
    assert documented.keys() == EVENT_TYPES.keys()
    for name, fields in documented.items():
        assert fields <= set(EVENT_TYPES[name].__struct_fields__), name
