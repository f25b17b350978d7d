"""The one description of the tables makes what the first release made."""

from contextlib import closing

from support.formats import FIRST, catalogue
from turnlog.store.opening import connect
from turnlog.store.schema import ROW_TABLES
from turnlog.store.upkeep.rebuild import rebuild


def test_format_1_is_as_it_was_released(old, elsewhere):
    with closing(connect(elsewhere, "create", FIRST)):
        assert catalogue(elsewhere) == catalogue(old)


def test_rebuild_restores_each_definition(old):
    with closing(connect(old, "write")) as db:
        whole = catalogue(old)
        for lost in "VIEW events", "VIEW runs", "TABLE proj_runs", "INDEX proj_copies":
            db.execute(f"DROP {lost}")
        rebuild(db)
    assert catalogue(old) == whole


def test_each_projected_row_fills_its_table():
    for kind, table in ROW_TABLES.items():
        assert [column.name for column in table.columns] == ["session", *kind._fields]
