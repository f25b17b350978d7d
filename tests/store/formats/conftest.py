import pytest

from support.formats import copy_golden_log
from support.postgres import fresh_database
from turnlog.store.opening import is_postgres


@pytest.fixture
def old(location):
    """The golden log of format 1, on each store in turn."""
    copy_golden_log(location)
    return location


@pytest.fixture
def elsewhere(location, tmp_path):
    """Where a second log can be made, on the same kind of store."""
    if is_postgres(location):
        with fresh_database() as url:
            yield url
    else:
        yield str(tmp_path / "elsewhere.db")
