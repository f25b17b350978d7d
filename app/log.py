"""Working with a log, with no model and no event loop."""

from turnlog.log.analytics import Analytics
from turnlog.log.debugging import Debugging
from turnlog.log.exporting import Exporting
from turnlog.log.importing import Importing
from turnlog.log.upkeep import Upkeep
from turnlog.store.database import Location


class Log(Debugging, Analytics, Upkeep, Importing, Exporting):
    """An open log. Each command that needs no model has a method here."""


def open(db: Location | None = None, *, create: bool = False) -> Log:
    """Opens `db`, else $TURNLOG_DB, else the database in the user's data folder."""
    return Log(db, create=create)
