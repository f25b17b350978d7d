"""The suite passes in a bare clone, since every skip is decided before a test's body starts."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.needs import ROOT

CASES = """
import threading
from contextlib import suppress

import pytest
from pytest import skip

from support.needs import program, service, shared_file


def in_a_thread(work):
    def quietly():
        with suppress(BaseException):
            work()

    thread = threading.Thread(target=quietly)
    thread.start()
    thread.join()


@pytest.fixture
def sample():
    return shared_file("sample")


@pytest.fixture
def threaded():
    in_a_thread(lambda: shared_file("sample"))


@pytest.mark.needs("sample", "llama")
def test_early_marker():
    assert shared_file("sample").exists() and service("llama") == "there"
    in_a_thread(lambda: shared_file("sample"))


def test_early_fixture(sample):
    assert shared_file("sample") == sample


def test_late_sample():
    shared_file("sample")


def test_late_service():
    service("llama")


def test_late_program():
    program("sh")


def test_late_fixture(request):
    request.getfixturevalue("sample")


def test_late_thread():
    in_a_thread(lambda: shared_file("sample"))


def test_late_thread_of_a_fixture(threaded):
    pass


def test_late_skip():
    skip("no")


def test_late_skip_in_a_thread():
    in_a_thread(lambda: pytest.skip("no"))


def test_late_import():
    pytest.importorskip("json")


def test_plain():
    pass
"""


@pytest.mark.parametrize(
    ("present", "ci", "early"),
    [(True, "1", "passed"), (False, "", "skipped"), (False, "1", "error")],
)
def test_asking_late_fails_whether_or_not_it_is_there(tmp_path, present, ci, early):
    tests = tmp_path / "clone/tests"
    (tests / "support").mkdir(parents=True)
    for name in "conftest.py", "support/__init__.py", "support/needs.py":
        shutil.copyfile(ROOT / "tests" / name, tests / name)
    (tests / "test_cases.py").write_text(CASES)
    if present:
        (tmp_path / "shared/sample").mkdir(parents=True)
    env = {**os.environ, "CI": ci, "TURNLOG_TEST_LLAMA": "there" if present else ""}
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--junitxml=report.xml"]
    assert subprocess.run(command, cwd=tests, env=env, capture_output=True).returncode == 1

    outcomes = {}
    for case in ElementTree.parse(tests / "report.xml").iter("testcase"):
        refused = any("before the body starts" in (part.text or "") for part in case)
        outcome = case[0].tag if len(case) else "passed"
        outcomes[case.get("name")] = "refused" if refused and outcome != "skipped" else outcome
    expected = {"early": early, "late": "refused", "plain": "passed"}
    assert outcomes == {name: expected[name.split("_")[1]] for name in outcomes}
    assert len(outcomes) == CASES.count("def test_")


def test_no_body_holds_a_skip_that_this_machine_does_not_reach():
    found = [
        f"{path.relative_to(ROOT)}:{call.lineno}"
        for path in (ROOT / "tests").rglob("test_*.py")
        for test in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(test, ast.FunctionDef | ast.AsyncFunctionDef) and test.name.startswith("test")
        for call in ast.walk(test)
        if isinstance(call, ast.Call) and ast.unparse(call.func) in ("pytest.skip", "unavailable")
    ]
    assert found == []


def test_the_home_is_a_scratch_folder_and_providers_are_out_of_reach(private_home, dead_url):
    assert Path.home() == private_home
    assert os.environ["OPENAI_BASE_URL"] == os.environ["ANTHROPIC_BASE_URL"] == dead_url
