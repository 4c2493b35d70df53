import pytest

from tests.clouds.openstack.api import Api
from tests.clouds.openstack.cloud import HOSTS, PATIENCE_S, Cloud
from tests.clouds.openstack.deployment import Deployment
from tests.support.cells import ProcessCell


def pytest_collection_modifyitems(items):
    for item in items:
        if "cloud" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(3 * PATIENCE_S))


@pytest.fixture(scope="session")
def cloud(rabbit_server, tmp_path_factory):
    with Cloud(tmp_path_factory.mktemp("nova"), rabbit_server.url) as running:
        yield running.start()


@pytest.fixture(scope="session")
def api(cloud):
    client = Api(cloud)
    cloud.until("the hosts' inventories", client.is_ready)
    return client


@pytest.fixture(scope="session")
def deployment(cloud, api, redis_server):
    with ProcessCell(redis_server.url, cloud.folder, audit_every_s=0, timeout_s=60) as cell:
        yield Deployment(cloud, api, cell.start())


@pytest.fixture
def site(deployment, cloud, api):
    """An empty cloud, with whichever adapters the last test left running."""
    yield deployment
    for host in HOSTS:
        for what in ("stall-builds", "fail-builds", "refuse-migrations"):
            cloud.tell(host, what, False)
    api.clear()
    for rule in list(deployment.client.items("rules")):
        deployment.client.call("DELETE", "rules", rule["name"])
    for host in deployment.client.hosts():
        deployment.client.uncordon(host.name)


@pytest.fixture
def live(site):
    """With one adapter, which must make every choice itself, and leave the ledger right."""
    site.run_only()
    site.wait_for_pass()
    site.settle()
    fallbacks = site.fallbacks()
    yield site
    site.settle()
    assert site.fallbacks() == fallbacks
