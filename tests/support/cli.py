"""The installed command, in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

TURNLOG = str(Path(sys.executable).with_name("turnlog"))


def start(*arguments, env=None, **options):
    options = {"stdin": subprocess.DEVNULL, **options}
    return subprocess.Popen(
        [TURNLOG, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def turnlog(*arguments, code=0, stdin="", env=None, cwd=None):
    done = subprocess.run(
        [TURNLOG, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        input=stdin,
        cwd=cwd,
        capture_output=True,
        text=True,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def turnlog_json(*arguments, **options):
    return json.loads(turnlog(*arguments, "--json", **options).stdout)


def refused(*arguments, **options):
    """The one line that bad input gets."""
    [line] = turnlog(*arguments, code=2, **options).stderr.splitlines()
    return line
