import pytest

from support.postgres import fresh_database


@pytest.fixture(params=["sqlite", "postgres"])
def any_db(request, db):
    if request.param == "sqlite":
        yield db
    else:
        with fresh_database() as url:
            yield url
