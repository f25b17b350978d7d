"""Databases on the server that `.ci/with-services postgres` starts."""

import os
from contextlib import contextmanager

import psycopg

from support.needs import service


def server_url():
    return service("TURNLOG_TEST_POSTGRES", "a PostgreSQL superuser's URL")


def administer(sql, url=None):
    """Runs a statement outside turnlog, and gives its rows if it has any."""
    with psycopg.connect(url or server_url(), autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def fresh_database(options=""):
    """The URL of an empty database, which is dropped afterwards."""
    name = f"test_{os.urandom(6).hex()}"
    administer(f"CREATE DATABASE {name} {options}")
    try:
        yield f"{server_url().rpartition('/')[0]}/{name}"
    finally:
        administer(f"DROP DATABASE {name} WITH (FORCE)")
