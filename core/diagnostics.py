"""Diagnostics, through structlog. They are silent until the program configures it or `logging`."""

import logging
import sys
from typing import Any

from turnlog import events as ev

_LEVELS: dict[type[ev.Event], int] = {
    **dict.fromkeys(
        (ev.RunStarted, ev.ModelRequested, ev.ToolStarted, ev.RunCompleted), logging.DEBUG
    ),
    **dict.fromkeys((ev.RepairApplied, ev.CompactionStarted, ev.AttemptStarted), logging.INFO),
    **dict.fromkeys(
        (ev.ModelFailed, ev.CompactionFailed, ev.RunFailed, ev.RunAborted), logging.INFO
    ),
}
_FIELDS = ("model", "name", "cause", "action", "rule", "delay")  # never content

_stdlib = logging.getLogger("turnlog")
_stdlib.addHandler(logging.NullHandler())


def wanted(level: int) -> bool:
    return _stdlib.isEnabledFor(level) or _structlog_is_configured()


def report(level: int, event: str, **fields: Any) -> None:
    if not wanted(level):
        return
    import structlog  # only now: it takes longer to import than a run takes to start

    if structlog.is_configured():
        logger = structlog.get_logger("turnlog")
    else:
        logger = structlog.wrap_logger(
            _stdlib,
            [
                structlog.processors.format_exc_info,
                structlog.processors.KeyValueRenderer(key_order=["event", "session", "run"]),
            ],
            structlog.stdlib.BoundLogger,
        )
    logger.log(level, event, **fields)


def report_event(session: str, record: ev.Record) -> None:
    event = record.event
    if (level := _LEVELS.get(type(event))) and wanted(level):
        fields = {name: getattr(event, name) for name in _FIELDS if hasattr(event, name)}
        report(level, event.type, session=session, run=record.run, seq=record.seq, **fields)


def _structlog_is_configured() -> bool:
    structlog = sys.modules.get("structlog")
    return structlog is not None and structlog.is_configured()
