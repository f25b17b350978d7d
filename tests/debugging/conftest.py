import pytest

import turnlog


@pytest.fixture
def log(db):
    with turnlog.open(db, create=True) as opened:
        yield opened
