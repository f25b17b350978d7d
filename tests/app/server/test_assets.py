"""The viewer's files are shipped and served, and no others."""

import subprocess
from zipfile import ZipFile

import pytest

import turnlog
from support.needs import ROOT
from support.serving import Served

TYPES = {"js": "javascript", "css": "css", "html": "html", "svg": "svg+xml"}


@pytest.fixture(scope="module")
def empty_log(tmp_path_factory):
    db = tmp_path_factory.mktemp("assets") / "log.db"
    turnlog.open(db, create=True).close()
    return db


@pytest.mark.needs("index")
def test_a_wheel_serves_every_file(empty_log, tmp_path, monkeypatch):
    clone, unpacked = tmp_path / "clone", tmp_path / "unpacked"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    static = clone / "app/server/static"
    (static / "pages/session/panels/new.js").write_text("// Only the wheel has this file.")
    subprocess.run(["uv", "build", "--wheel", clone, "--out-dir", tmp_path], check=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(unpacked)
    monkeypatch.setenv("PYTHONPATH", str(unpacked))
    with Served(empty_log) as served:
        for file in (file for file in static.rglob("*") if file.is_file()):
            answer = served.ask("GET", f"/static/{file.relative_to(static)}")
            assert (answer.status, answer.body) == (200, file.read_bytes()), file
            if wanted := TYPES.get(file.suffix[1:]):
                assert answer.headers.get_content_subtype() == wanted


def test_nothing_outside_the_folder_is_served(empty_log):
    outside = ["../assets.py", "%2e%2e/assets.py", "shared/../../assets.py", "../tsconfig.json"]
    outside += ["shared/..%2F..%2Fassets.py", str(empty_log), "", "shared", "shared/"]
    with Served(empty_log) as served:
        assert served.ask("GET", "/static/shared/api.js").status == 200
        for name in outside:
            assert served.ask("GET", f"/static/{name}").status == 404, name
