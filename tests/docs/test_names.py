"""The files and tests that the manual names exist."""

import re

from support.needs import ROOT


def quoted(page, pattern):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    found = set(re.findall(f"`({pattern})`", text))
    assert len(found) > 10
    return found


def test_the_architectures_paths_exist():
    paths = quoted("architecture.md", r"[\w.]+/[\w./-]*|\w+\.(?:py|txt)")
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_tests_behind_each_promise_exist():
    source = "".join(file.read_text("utf-8") for file in (ROOT / "tests").rglob("test_*.py"))
    names = quoted("reliability.md", r"test_\w+")
    assert [name for name in names if f"def {name}(" not in source] == []
