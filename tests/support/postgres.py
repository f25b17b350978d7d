"""Databases on the server that `.ci/with-services postgres` starts."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from support.needs import service


def server_url():
    return service("postgres")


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


class Cluster:
    """A server of the test's own, which it may stop and start."""

    def __enter__(self):
        self._bin = Path(service("cluster"))
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="turnlog-cluster."))
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *error):
        if (self.folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        # The operating system outlives the crash, so nothing needs to reach the disk.
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--options", options, "--log", self.folder / "server.log")

    def crash(self):
        self._run("pg_ctl", "stop", "--mode", "immediate")

    def _run(self, program, *arguments):
        subprocess.run(
            [self._bin / program, "--pgdata", self.folder / "data", *arguments],
            user=self._user,
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=True,
        )
