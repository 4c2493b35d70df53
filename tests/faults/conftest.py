import pytest

from tests.faults.forks import ForkedCell
from tests.support.servers import RedisServer


@pytest.fixture
def own_redis(tmp_path):
    """A server that the test may spoil. Name it before `start_cell`, so that it stops last."""
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(params=["redis", "rabbit"])
def rabbit_or_none(request):
    """A broker URL. With None, the ledger's Redis is the broker, and shares its faults."""
    return request.getfixturevalue("rabbit_server").url if request.param == "rabbit" else None


@pytest.fixture
def forked_cell(own_redis, tmp_path):
    """A cell of real processes, of which none has been started."""
    with ForkedCell(own_redis.url, tmp_path) as cell:
        yield cell
