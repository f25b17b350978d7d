"""Looks entries up in litellm's bundled table, without importing litellm or parsing all 5 MB."""

import json
import mmap
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

Entry = dict[str, Any]
LARGEST_ENTRY = 128 * 1024  # bytes


def table_path() -> Path:
    spec = find_spec("litellm")
    assert spec is not None and spec.origin is not None, "litellm is a dependency"
    return Path(spec.origin).with_name("model_prices_and_context_window_backup.json")


@lru_cache(maxsize=256)
def lookup(name: str) -> Entry:
    """Empty if not listed. A test holds litellm's file to the layout that this expects."""
    opening = f"{json.dumps(name)}: {{".encode()
    with (
        table_path().open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as table,
    ):
        start = table.find(opening)
        if start < 0:
            return {}
        text = table[start + len(opening) - 1 : start + LARGEST_ENTRY]
    entry: Entry = json.JSONDecoder().raw_decode(text.decode(errors="replace"))[0]
    if "alias_of" in entry:
        return lookup(entry["alias_of"])
    return entry if name != "sample_spec" and "litellm_provider" in entry else {}
