import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cells import SHARED, ProcessCell, ThreadCell
from tests.support.servers import RabbitServer, RedisServer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# No test may reach a cell that this shell is set up for.
for name in [name for name in os.environ if name.startswith("SCHEDULER_")]:
    del os.environ[name]


SLOWEST_FIRST = ("rabbit", "tests/property", "tests/faults", "tests/integration/access/test_gen")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run, one process has RabbitMQ, one has each file, and quick tests come last.

    So no server or module's fixture is started twice, and no process ends long after the others.
    """
    if not hasattr(config, "workerinput"):
        return

    def group(item):
        parameters = item.callspec.id.split("-") if hasattr(item, "callspec") else ()
        on_rabbit = "rabbit" in parameters or "rabbit_server" in item.fixturenames
        return "rabbit" if on_rabbit else item.nodeid.partition("::")[0]

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
    items.sort(key=lambda item: [not group(item).startswith(each) for each in SLOWEST_FIRST])


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def rabbit_server(tmp_path_factory):
    with RabbitServer(tmp_path_factory.mktemp("rabbit")) as server:
        yield server


@pytest.fixture(params=["redis", "rabbit"])
def broker_url(request):
    return request.getfixturevalue(f"{request.param}_server").url


@pytest.fixture
def start_cell(redis_server):
    """Starts a cell in this process, with any settings."""
    with ExitStack() as stack:
        yield lambda workers=1, **options: stack.enter_context(
            ThreadCell(**{"redis_url": redis_server.url, **options}).start(workers)
        )


@pytest.fixture
def cell(start_cell):
    return start_cell()


@pytest.fixture
def start_processes(redis_server, tmp_path):
    """Starts a cell of real processes, with any settings."""

    def start(workers=1, **options):
        cell = ProcessCell(folder=tmp_path, **{"redis_url": redis_server.url, **options})
        return stack.enter_context(cell).start(workers)

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return SHARED / "data"
