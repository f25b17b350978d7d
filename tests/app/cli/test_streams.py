"""Standard streams that are closed, or that nobody reads."""

import os
import subprocess

import pytest

from support.cli import TURNLOG, turnlog
from support.server import Call

MODEL = "--model openai/test --api-base http://127.0.0.1:9/v1"


def with_closed(closing, *arguments):
    command = ["sh", "-c", f'exec "$@" {closing}', "sh", TURNLOG, *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize(
    "line", ["sql -", "redact --text -", "steer demo -", f"run - {MODEL}", f"chat {MODEL}"]
)
def test_reading_a_closed_input_is_one_line(line):
    turnlog("demo")
    done = with_closed("<&-", *line.split())
    assert (done.returncode, done.stderr) == (2, "turnlog: standard input is closed\n")


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_what_goes_to_a_closed_output_is_dropped(closing):
    turnlog("demo")
    for line in "export", "show demo", "usage --csv", "sql --json", "verify", "--help":
        done = with_closed(closing, *line.split())
        assert (line, done.returncode, done.stderr) == (line, 0, "")
        assert bool(done.stdout) == (closing == "2>&-")


def test_a_run_needs_none_of_its_streams(provider, workspace):
    server = provider(Call("bash", {"command": "echo ran > out.txt"}), "Done.")
    assert with_closed("<&- >&- 2>&-", "run", "Go", "-s", "s", *server.model).returncode == 3
    assert with_closed("<&- >&- 2>&-", "resume", "s", "--approve").returncode == 0
    assert (workspace / "out.txt").read_text() == "ran\n"
    turnlog("verify")


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_reader_that_has_left_changes_no_exit_code(provider, stream):
    server = provider(Call("bash", {"command": "true"}))
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as nobody:
        for arguments, code in (["run", "Go", *server.model], 3), (["resume", "none"], 2):
            command = [TURNLOG, *arguments, "--json"]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, **{stream: nobody})
            assert done.returncode == code
