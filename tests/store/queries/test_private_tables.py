import re
import sqlite3
from contextlib import closing

import turnlog
from support.needs import ROOT

OUTSIDE = ("app", "core", "events", "examples", "projections")


def mentions(tables, folder):
    name = re.compile(rf"\b({'|'.join(tables)})\b")
    sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".js")]
    assert sources, f"{folder}/ has moved"
    return {
        (str(path.relative_to(ROOT)), table)
        for path in sources
        for table in name.findall(path.read_text())
    }


def test_only_the_store_names_a_private_table(tmp_path):
    turnlog.open(tmp_path / "log.db", create=True).close()
    with closing(sqlite3.connect(tmp_path / "log.db")) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        private = {name for (name,) in names if name.startswith(("log_", "proj_"))}
    assert {table for _, table in mentions(private, "store")} == private != set()
    assert {found for folder in OUTSIDE for found in mentions(private, folder)} == set()
