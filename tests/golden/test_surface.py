from pathlib import Path

from golden.surface import surface

PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_no_public_name_is_lost():
    assert PINNED - surface() == set(), "programs rely on these, so they stay"


def test_no_name_becomes_public_by_accident():
    assert surface() - PINNED == set(), "make these private, or add them to surface.txt for good"
