"""A SQLite log that is deleted, replaced or copied while it is in use."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import turnlog
from support.needs import ROOT
from support.server import ScriptedServer
from support.serving import Served
from turnlog import Agent, StoreError
from turnlog.testing import Call, ScriptedModel


def replace_with_copy(file):
    os.replace(shutil.copy(file, f"{file}.copy"), file)


ACCIDENTS = {
    "deleted": os.remove,
    "moved": lambda file: os.rename(file, f"{file}.old"),
    "replaced": replace_with_copy,
    "its folder deleted": lambda file: shutil.rmtree(file.parent),
    "its write-ahead log deleted": lambda file: os.remove(f"{file}-wal"),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data" / "runs.db"


@pytest.mark.parametrize("accident", ACCIDENTS)
@pytest.mark.parametrize("is_new", [True, False])
async def test_nothing_is_accepted_that_would_be_stored_nowhere(file, accident, is_new):
    model = ScriptedModel(lambda request: "Hello.")
    if not is_new:
        await Agent(model, db=file).run("Hi.")
    async with Agent(model, db=file) as agent:
        await agent.run("Hi.", session="s")
        ACCIDENTS[accident](file)
        with pytest.raises(StoreError, match="deleted, moved or replaced"):
            await agent.send("s", "Still there?")
        with pytest.raises(StoreError):
            await agent.run("Still there?")
    assert len(model.requests) == 2 - is_new


async def test_no_tool_starts_once_the_log_is_gone(file):
    ran = []

    def clean_up() -> str:
        os.remove(file)
        return "cleaned"

    def pay() -> str:
        ran.append("pay")

    agent = Agent(ScriptedModel([Call("clean_up"), Call("pay")]), db=file, tools=[clean_up, pay])
    with pytest.raises(StoreError, match="deleted, moved or replaced"):
        await agent.run("Go.")
    assert ran == []


def test_a_server_answers_503(file, tmp_path):
    with ScriptedServer() as provider, Served(file, provider=provider, cwd=tmp_path) as served:
        os.remove(file)
        status, error = served.send("s", "Hello?").error
    assert (status, "deleted, moved or replaced" in error) == (503, True)


async def test_the_manuals_backup_is_whole_where_a_plain_copy_is_not(file):
    manual = (ROOT / "docs/backup.md").read_text()
    [command] = re.findall(r"^python3 (.*)$", manual, re.MULTILINE)
    async with Agent(ScriptedModel(lambda request: "Hello."), db=file) as agent:
        await agent.run("Hi.")
    async with agent:
        for _ in range(3):
            await agent.run("Hi.")
        shutil.copy(file, file.with_name("plain.db"))
        subprocess.run([sys.executable, *shlex.split(command)], cwd=file.parent, check=True)
    for name, sessions in ("plain.db", 1), ("backup.db", 4):
        with turnlog.open(file.with_name(name)) as log:
            assert (len(log.sessions()), log.verify().ok) == (sessions, True)
