"""The ledger on Redis Cluster. `make test-faults` does the same under load, with real processes."""

from uuid import uuid4

import pytest

from scheduler_worker.bus import BusUnavailableError, open_bus
from scheduler_worker.ledger import Ledger, LedgerUnavailableError, instances, scanning
from scheduler_worker.ledger.maintenance import backup
from scheduler_worker.ledger.server import check_ready
from scheduler_worker.runtime.retry import retry_for
from scheduler_worker.runtime.settings import Settings, SettingsError, load_settings
from scheduler_worker.worker.cycle import Progress
from tests.faults.shards import RedisCluster
from tests.support.by_hand import ByHand
from tests.support.shorthand import group, hosts, request, result

pytestmark = pytest.mark.slow

NO_BROKER = {"broker_url": "amqp://127.0.0.1"}
"""These tests take a worker's steps by hand, and connect to none."""
APART = [group("anti-affinity")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster"), 1, node_timeout_ms=1000) as cluster:
        yield cluster


def start(cluster, primary=None):
    """A cell with VMs on two of its three hosts."""
    name = cluster.name_on(primary or cluster.nodes[1], uuid4().hex[:8])
    rig = ByHand(cluster.url, cell=name, **NO_BROKER)
    rig.define(*hosts(3))
    assert result(*rig.ask(request("a b", groups=APART))) == "h1 h2"
    return rig, name


def soon(call, *args):
    return retry_for(30)(call, *args)


def exported(rig):
    return sorted(map(repr, soon(lambda: list(backup.export(rig.ledger)))))


def test_cells_spread_over_the_shards(cluster):
    for node in cluster.primaries:
        rig, name = start(cluster, node)
        holders = [each for each in cluster.primaries if each.client.keys(f"{{{name}}}:*")]
        assert holders == [node] and rig.drift() == []


def test_nothing_is_written_while_a_slot_is_moved(cluster):
    (rig, name), (neighbour, _) = start(cluster), start(cluster)
    jobs, before = rig.accept(request("c", groups=APART)), exported(rig)
    planned = rig.cycle.plan(jobs)

    # With no key moved yet, Redis would let a script write to old keys and stop it at a new one.
    cluster.begin_move(name, cluster.nodes[2])
    with pytest.raises(LedgerUnavailableError, match="is being moved"):
        rig.cycle.commit(planned, Progress(jobs))
    with cluster.half_moved(name, cluster.nodes[2]):
        for _ in range(2):
            with pytest.raises(LedgerUnavailableError, match="is being moved"):
                instances.release(rig.ledger, [instances.Release("a")])
        assert result(*neighbour.ask(request("c"))) == "h3"

    assert exported(rig) == before
    assert result(*rig.decide(jobs)) == "h3"
    assert rig.drift() == [] and cluster.owner(name) is cluster.nodes[2]


def test_a_replica_that_takes_over_half_a_slot_is_not_used(cluster):
    """Redis would serve the keys that it has left, for it does not know of the move."""
    replicated = next(node for node in cluster.primaries if node.client.info()["connected_slaves"])
    rig, name = start(cluster, replicated)
    before = exported(rig)
    cluster.begin_move(name, cluster.nodes[2])
    assert cluster.move_keys(name, cluster.nodes[2], 0.5)
    assert replicated.client.wait(1, 10_000)
    cluster.kill_primary(name)
    for _ in range(5):  # it asks each node in turn
        with pytest.raises(LedgerUnavailableError) as refusal:
            check_ready(rig.ledger)
        if "redis-cli --cluster fix" in str(refusal.value):
            break
    else:
        raise refusal.value

    cluster.fix()
    assert exported(rig) == before
    assert result(*rig.ask(request("c", groups=APART))) == "h3"
    assert result(*rig.ask(request("d", groups=APART))) == "group_rule"
    assert rig.drift() == []


def test_an_export_fails_if_its_slot_is_moved_under_it(cluster, monkeypatch):
    monkeypatch.setattr(scanning, "_AT_ONCE", 1)
    rig, name = start(cluster)
    rig.ask(*(request(f"vm{number}") for number in range(10)))
    lines = backup.export(rig.ledger)
    next(line for line in lines if line.get("saved") == "outcome")
    with cluster.half_moved(name, cluster.nodes[2]):
        pass
    soon(check_ready, rig.ledger)  # another thread has followed it
    with pytest.raises(LedgerUnavailableError):
        list(lines)


def test_a_url_of_the_wrong_kind_is_named(cluster, redis_server):
    single = redis_server.url.replace("redis:", "cluster:")
    with pytest.raises(LedgerUnavailableError, match="cluster support disabled"):
        Ledger(Settings(redis_url=single, **NO_BROKER)).now()
    elsewhere = Settings(
        redis_url=cluster.nodes[2].url, cell=cluster.name_on(cluster.nodes[1], "c")
    )
    with pytest.raises(LedgerUnavailableError, match="start redis_url with cluster://"):
        check_ready(Ledger(elsewhere))
    with pytest.raises(BusUnavailableError, match="Redis Cluster cannot be the broker"):
        open_bus(elsewhere).backlog()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"redis_url": "cluster://a"}, "Redis Cluster cannot be the broker: set broker_url"),
        ({"broker_url": "clusters://a"}, "Redis Cluster cannot be the broker: set broker_url"),
        ({"redis_url": "cluster://a/1", **NO_BROKER}, "only the database 0"),
    ],
)
def test_what_a_cluster_cannot_do_is_refused(settings, complaint):
    with pytest.raises(SettingsError, match=complaint):
        load_settings(**settings)
