import pytest

from tests.support.cells import ThreadCell


@pytest.fixture(scope="package")
def _running(redis_server):
    with ThreadCell(redis_server.url).start() as cell:
        yield cell


@pytest.fixture
def cell(_running):
    """One cell for all these tests, emptied for each."""
    _running.empty()
    return _running
