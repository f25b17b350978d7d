import csv
import io
import re
import shlex
import signal
import time

import pytest

import turnlog
from support import cli, logs
from support.needs import ROOT
from support.spending import spend, varied
from turnlog import InputError
from turnlog.store.schema import VIEWS


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_documented_queries_find_rows(each_store):
    other = "-- SQLite" if "://" in str(each_store) else "-- PostgreSQL"
    queries = [query for query in blocks("sql.md", "sql") if not query.startswith(other)]
    assert len(queries) > 8
    with turnlog.open(each_store) as log:
        for query in queries:
            assert log.sql(query), query


def test_every_column_is_documented(each_store):
    page = (ROOT / "docs/sql.md").read_text(encoding="utf-8")
    documented = {
        view: set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.M))))
        for view, table in re.findall(r"### `(\w+)`\n\n(.*?)\n\n", page, re.DOTALL)
    }
    with turnlog.open(each_store) as log:
        assert documented == {view: set(log.sql_rows(f"SELECT * FROM {view}")[0]) for view in VIEWS}


def test_the_documented_commands_run(tmp_path, monkeypatch, capsys):
    varied(tmp_path / "log.db")
    monkeypatch.setenv("TURNLOG_DB", str(tmp_path / "log.db"))
    for page in "usage.md", "sql.md", "export.md":
        for line in "".join(blocks(page, "sh")).splitlines():
            assert cli.turnlog(*shlex.split(line)[1:], cwd=tmp_path).stdout.strip(), line
    exec(*blocks("usage.md", "python"), {})
    assert "scripted/model" in capsys.readouterr().out


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM log_events",
        "WITH x AS (SELECT 1) DELETE FROM log_events RETURNING seq",
        "UPDATE proj_model_calls SET cost = 0",
        "CREATE TEMP TABLE t (a int)",
        "DROP VIEW runs",
        "ATTACH '{folder}/new.db' AS other",
        "VACUUM INTO '{folder}/new.db'",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode = DELETE",
        "BEGIN",
        "SELECT 1; DELETE FROM log_events",
        "",
    ],
)
def test_only_reading_is_allowed(each_store, tmp_path, statement):
    with turnlog.open(each_store) as log:
        before = log.sql("SELECT count(*) FROM events"), log.usage()
        with pytest.raises(InputError):
            log.sql(statement.format(folder=tmp_path))
        assert (log.sql("SELECT count(*) FROM events"), log.usage()) == before
    assert list(tmp_path.iterdir()) == []


def test_refusals_exit_2(varied_file, tmp_path):
    for statement in "DELETE FROM log_events", f"ATTACH '{tmp_path}/x' AS x":
        assert "read-only" in cli.refused("sql", statement, "--db", varied_file)
    assert "cannot modify" in cli.refused("sql", "DELETE FROM events", "--db", varied_file)
    assert "no such column: nope" in cli.refused("sql", "SELECT nope", "--db", varied_file)


def test_both_stores_give_plain_values(each_store):
    query = "SELECT sum(input) AS n, avg(input) AS n, '100%?' AS text FROM model_calls;"
    with turnlog.open(each_store) as log:
        [row] = log.sql(query)
        assert (row["n"], row["text"]) == (log.usage().total.input, "100%?")
    assert (type(row["n"]), type(row["n_2"])) == (int, float)


def test_the_three_outputs(db):
    spend(db)
    query = "SELECT -1 AS n, '=A1' AS \"@t\", NULL AS u, char(27, 10) AS c, x'ff' AS b"
    saved = f"\ufeff-- saved by an editor\r\n\r\n{query};\r\n\r\n"
    assert cli.turnlog_json("sql", "-", "--db", db, stdin=saved) == [
        {"n": -1, "@t": "=A1", "u": None, "c": "\x1b\n", "b": "/w=="}
    ]
    sheet = csv.reader(io.StringIO(cli.turnlog("sql", query, "--db", db, "--csv").stdout))
    assert list(sheet) == [["n", "'@t", "u", "c", "b"], ["-1", "'=A1", "", "\x1b\n", "ff"]]
    assert cli.turnlog("sql", query, "--db", db).stdout.splitlines() == [
        " n  @t   u     c    b",
        "-1  =A1  NULL  ␛\\n  ff",
    ]
    assert cli.turnlog_json("sql", "SELECT 1 WHERE 0", "--db", db) == []


def test_rows_stream_and_ctrl_c_stops_a_long_query(db):
    logs.run(db, "s", ["Done."])
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    with cli.start("sql", f"{endless} WHERE i < 3000", "--db", db) as process:
        try:
            assert process.stdout.readline().strip() == b"i"
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
