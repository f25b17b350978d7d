import shlex
import sys

import pytest

import turnlog
from turnlog.cli import main


@pytest.fixture
def log(db):
    with turnlog.open(db, create=True) as opened:
        yield opened


@pytest.fixture
def cli(db, monkeypatch, capfd):
    """The command in this process, which is ten times as quick as in one of its own."""

    def invoke(line, code=0):
        monkeypatch.setattr(sys, "argv", ["turnlog", *shlex.split(line), "--db", str(db)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capfd.readouterr()
        assert ended.value.code == code, out + err
        return err if code and err else out

    return invoke
