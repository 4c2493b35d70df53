import pytest

from tests.support.cells import ThreadCell


@pytest.fixture(scope="module")
def roomy(redis_server):
    """One cell for a whole module, with a host that never fills."""
    with ThreadCell(redis_server.url).start() as cell:
        cell.add_hosts({"name": "big", "inventory": {"vcpu": 10**9}, "attributes": {"zone": "a"}})
        yield cell
