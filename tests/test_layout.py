"""Rules of the source tree that import-linter cannot see."""

import re
import tomllib

from support.needs import ROOT
from turnlog.store.schema import FORMATS

SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]


def test_every_folder_is_installed():
    found = {
        ".".join((package, *file.parent.relative_to(ROOT / folder).parts))
        for package, folder in SETUP["package-dir"].items()
        for file in (ROOT / folder).rglob("*.py")
    }
    assert found == set(SETUP["packages"])


def test_only_the_store_names_its_private_tables():
    table = re.compile(rf"\b(FROM|JOIN|INTO|UPDATE) ({'|'.join(FORMATS.schema.by_name)})\b")
    naming = {
        folder
        for folder in SETUP["package-dir"].values()
        for file in (ROOT / folder).rglob("*.py")
        if table.search(file.read_text("utf-8"))
    }
    assert naming == {"store"}
