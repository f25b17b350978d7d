"""Diagnostics, through structlog. They are silent until the program configures it or `logging`."""

import logging
import sys
from typing import Any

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


def _structlog_is_configured() -> bool:
    structlog = sys.modules.get("structlog")
    return structlog is not None and structlog.is_configured()
