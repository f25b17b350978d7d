"""The benchmark of writers runs, and cleans up. Nothing here depends on speed."""

import json
import subprocess
import sys

from support.needs import ROOT
from support.postgres import administer


def test_both_stores_are_measured(postgres, tmp_path):
    saved = tmp_path / "figures.json"
    options = ["--postgres", postgres, "--writers", "2", "--seconds", "0", "--json", saved]
    subprocess.run([sys.executable, ROOT / "bench/writers.py", *options], check=True)
    assert list(json.loads(saved.read_text())) == ["SQLite", "PostgreSQL"]
    assert administer("SELECT * FROM pg_tables WHERE tablename = 'log_events'", postgres) == []
