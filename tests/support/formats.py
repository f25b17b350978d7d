"""Logs of format 1 on each database, example migrations, and what a database's catalogue says."""

import shutil
import sqlite3
from contextlib import closing

from support.needs import ROOT
from support.postgres import administer
from turnlog.store.ddl import Column, Index, Table, Type
from turnlog.store.migrations import MIGRATIONS, Formats, Migration
from turnlog.store.opening import connect, is_postgres
from turnlog.store.schema import FORMAT_1
from turnlog.store.writing.commit import run_for_rows

GOLDEN = ROOT / "tests/golden/format-1.sqlite"
RELEASED_SQL = ROOT / "tests/store/formats/format-1.postgres.sql"

ADD_COLUMNS = Migration(
    columns={
        "proj_runs": (Column("stars", Type.INTEGER, default="3"),),
        "log_events": (Column("remark", Type.TEXT, null=True, content=True),),
    }
)
ADD_TABLE = Migration(
    tables=(Table("log_notes", (Column("id", Type.ID), Column("note", Type.TEXT))),),
    indexes=(Index("log_notes_by_note", "log_notes", ("note",)),),
    views={"notes": "SELECT note FROM log_notes"},
)
CHANGE_VIEW = Migration(views={"runs": FORMAT_1.views["runs"].replace("_call\n", "_call, stars\n")})


def formats_with(*migrations):
    return Formats(FORMAT_1, (*MIGRATIONS, *migrations))


FIRST = Formats(FORMAT_1, ())
LATER = formats_with(ADD_COLUMNS, ADD_TABLE, CHANGE_VIEW)


def copy_golden_log(location):
    if not is_postgres(location):
        shutil.copyfile(GOLDEN, location)
        return
    administer(RELEASED_SQL.read_text(), location)
    with (
        closing(sqlite3.connect(f"{GOLDEN.as_uri()}?immutable=1", uri=True)) as golden,
        closing(connect(location, "write", FIRST)) as db,
    ):
        for table in FORMAT_1.by_name:
            rows = golden.execute(f"SELECT * FROM {table}").fetchall()
            run_for_rows(db, f"INSERT INTO {table} OVERRIDING SYSTEM VALUE VALUES {{}}", rows)
        db.query("SELECT setval('log_sessions_id_seq', max(id)) FROM log_sessions")


_POSTGRES_CATALOGUE = """
WITH ours AS (SELECT * FROM pg_class WHERE relnamespace = 'public'::regnamespace)
SELECT relname::text, concat_ws(' ', relkind, reloptions,
    CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) WHEN 'i' THEN pg_get_indexdef(oid) END) FROM ours
UNION ALL
SELECT relname || '.' || attname, concat_ws(' ', attnum, format_type(atttypid, atttypmod),
    attnotnull, attidentity, attstattarget, attcollation::regcollation, pg_get_expr(adbin, adrelid))
FROM ours JOIN pg_attribute ON attrelid = ours.oid AND attnum > 0
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
UNION ALL
SELECT 'constraint ' || conname, pg_get_constraintdef(c.oid)
FROM pg_constraint c JOIN ours ON conrelid = ours.oid
UNION ALL
SELECT 'format', string_agg(version::text, ' ') FROM turnlog_format"""
_SQLITE_CATALOGUE = """SELECT name, coalesce(sql, tbl_name) FROM sqlite_master
UNION ALL SELECT 'format', user_version FROM pragma_user_version
UNION ALL SELECT 'application', application_id FROM pragma_application_id"""


def catalogue(location):
    """Each definition by its name, without white space, as the database itself gives it."""
    if is_postgres(location):
        rows = administer(_POSTGRES_CATALOGUE, location)
    else:
        with closing(sqlite3.connect(location)) as connection:
            rows = connection.execute(_SQLITE_CATALOGUE).fetchall()
    return {name: "".join(str(definition).split()) for name, definition in rows}
