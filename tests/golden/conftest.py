import shutil
from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).parent.glob("release-*"))
assert RELEASES  # else pytest would skip their tests


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    """A copy of each folder that `make_release.py` wrote."""
    return shutil.copytree(request.param, tmp_path / "release")
