import re
import subprocess
import sys

from support.cli import turnlog
from support.needs import ROOT


def blocks(language):
    page = (ROOT / "docs" / "debugging.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_page_runs_and_prints_what_it_shows(tmp_path, db, cli, monkeypatch):
    monkeypatch.setenv("TURNLOG_DB", str(db))
    lines = "".join(blocks("sh")).splitlines()
    assert lines[0] == "turnlog demo"
    printed = turnlog("demo").stdout + "".join(cli(x.removeprefix("turnlog ")) for x in lines[1:])
    for code in blocks("python"):
        printed += subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    for shown in blocks("text"):
        assert shown in printed
    assert "is the same request as call 2" in printed and "demo at #22 · prompting" in printed
    assert "second-try at #15 · preparing" in printed
