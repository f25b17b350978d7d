"""Which log a command means, and opening it."""

import os
from contextlib import closing
from typing import TYPE_CHECKING

from turnlog.cli.config import layers
from turnlog.cli.output import warn

if TYPE_CHECKING:
    from turnlog.log import Log
    from turnlog.projections.session.state import SessionState


def database(db: str | None, files: layers.Config | None = None) -> str:
    """--db, else $TURNLOG_DB, else turnlog.toml's, else the user's data folder."""
    from turnlog.store.opening import resolve

    if db or os.environ.get("TURNLOG_DB"):
        return resolve(db)
    if files is None:
        files = layers.load({})
        if "db" in files.withheld:
            warn(files._replace(withheld=("db",)).warning)
    return resolve(files.settings.get("db"))


def open_log(db: str | None, *, create: bool = False) -> "Log":
    from turnlog.log import Log
    from turnlog.store.opening import default_location

    location = database(db)
    # A missing file is a mistake only if the user named it.
    return Log(location, create=create or (db is None and location == default_location()))


def fold(db: str, session: str, until: int | None = None) -> "SessionState":
    from turnlog.store import read
    from turnlog.store.opening import connect

    with closing(connect(db, "read")) as log:
        return read.fold(log, read.get_session(log, session), until)
