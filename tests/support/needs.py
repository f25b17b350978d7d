"""What a test needs from outside the clone. Without it a test skips, except in CI."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared_file(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        unavailable(f"needs the outside sample ../shared/{name}")
    return path


def service(variable, what):
    return os.environ.get(variable) or unavailable(f"needs {what} in {variable}; see .ci/run")
