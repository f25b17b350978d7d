import re
import shlex
import subprocess
import sys

from support.cli import turnlog
from support.needs import ROOT


def blocks(language):
    page = (ROOT / "docs" / "debugging.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_page_runs_and_prints_what_it_shows(tmp_path):
    lines = "".join(blocks("sh")).splitlines()
    printed = "".join(turnlog(*shlex.split(line)[1:], cwd=tmp_path).stdout for line in lines)
    for code in blocks("python"):
        printed += subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    for shown in blocks("text"):
        assert shown in printed
    assert "is the same request as call 2" in printed and "demo at #22 · prompting" in printed
    assert "second-try at #15 · preparing" in printed
