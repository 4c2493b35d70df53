"""A VM's requirements on its system datastore, from the exports through to the engine."""

import pytest

from conductor.clouds import read_fleet, read_requests
from scheduler_worker.engine.analysis.capacity import capacity
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World
from tests.support.opennebula import clone, datastore, host, running, vm, xml

DISK = {"DATASTORES": {"MAX_DISK": 1 << 20, "FREE_DISK": 1 << 20}}
# The first host has only a local datastore. The second has that and two shared ones.
HOSTS = [host(1, cpu=64, memory=1 << 20, cluster=1, share=DISK), host(2, cluster=2, share=DISK)]
STORES = [
    datastore(0, clusters=[1, 2], SHARED="NO", TM_MAD="ssh"),
    datastore(100, clusters=[2], TM_MAD="ceph", CEPH_SECRET="x"),
    datastore(101, clusters=[2], SHARED="YES", TM_MAD="shared", TIER="gold", LIMIT_MB=3072),
]


@pytest.fixture
def hosts(write):
    return write("hosts.xml", xml(HOST_POOL={"HOST": HOSTS}))


@pytest.fixture
def stores(write):
    return write("stores.xml", xml(DATASTORE_POOL={"DATASTORE": STORES}))


@pytest.fixture
def world(hosts, stores):
    data, fleet = read_fleet([hosts, stores])[0], Fleet()
    assert "CEPH_SECRET" not in data.model_dump_json()
    fleet.define({each.name: each for each in data.hosts}, {p.name: p for p in data.pools})
    fleet.tick(0)
    return World(fleet)


@pytest.fixture
def asking(write):
    def read(automatic="", own=""):
        user = {"SCHED_DS_REQUIREMENTS": f"<![CDATA[{own}]]>"}
        waiting = vm(
            9, user=user, DISK=clone(1024), AUTOMATIC_DS_REQUIREMENTS=f"<![CDATA[{automatic}]]>"
        )
        [request], warnings = read_requests(write("vm.xml", xml(VM=waiting.record)))
        assert warnings == []
        return request

    return read


@pytest.mark.parametrize(
    ("automatic", "own", "place", "pool"),
    [
        ('("CLUSTERS/ID" @> 1 | "CLUSTERS/ID" @> 2)', "", "node1", None),
        ('("CLUSTERS/ID" @> 2) & ("ID" @> 100)', "", "node2", "store100"),
        ('("ID" @> 7 | "ID" @> 101)', "", "node2", "store101"),
        ('(SHARED = "YES")', "", "node2", "store100"),
        ('(SHARED = "YES")', "TIER = gold", "node2", "store101"),
        ('(SHARED = "YES")', "!(ID = 100)", "node2", "store101"),
        ('(TM_MAD = "ssh")', "", "node1", None),
        ("", '"CLUSTERS/ID" @> 1 & NAME = "store*"', "node1", None),
    ],
)
def test_a_vm_gets_only_a_datastore_that_it_allows(world, asking, automatic, own, place, pool):
    decision = Planner(world).plan(asking(automatic, own))
    [choice] = decision.choices
    assert (choice.site["host"], choice.pools.get("disk_gb")) == (place, pool)
    assert decision.warnings == []


@pytest.mark.parametrize("own", ["ID = 5", "ID = 100 & TIER = gold"])
def test_one_datastore_must_meet_all_the_requirements(world, asking, own):
    assert Planner(world).plan(asking(own=own)).refusal.reason == "never_fits"


def test_a_full_datastore_is_not_exchanged_for_a_forbidden_one(world, asking):
    request = asking(own="TIER = gold")
    assert capacity(request, world, None)[0].fits == 3
    four = request.model_copy(update={"instance_ids": list("abcd")})
    assert Planner(world).plan(four).refusal.reason == "no_capacity"


def test_a_running_vm_keeps_its_requirements_if_the_datastores_are_known(write, hosts, stores):
    record = running(9, on=2, AUTOMATIC_DS_REQUIREMENTS='(SHARED = "YES")').record
    record["HISTORY_RECORDS"]["HISTORY"][0]["HOSTNAME"] = "node2"
    vms = write("vms.xml", xml(VM=record))
    [instance] = read_fleet([hosts, stores, vms])[0].instances
    assert list(map(str, instance.constraints)) == ["disk_gb.SHARED = YES"]
    data, warnings = read_fleet([hosts, vms])
    assert data.instances[0].constraints == []
    assert "is adopted without its datastore requirements" in warnings[-1]


def test_a_host_without_monitoring_has_its_load_estimated(write):
    busy, idle = host(1, vms=range(8)), host(2, vms=[8])
    measured = host(3, load={"FREE_CPU": 50})
    data, _ = read_fleet([write("hosts.xml", xml(HOST_POOL={"HOST": [busy, idle, measured]}))])
    assert [each.attributes["FREE_CPU"] for each in data.hosts] == ["0", "700", "50"]
    waiting = vm(9, user={"SCHED_REQUIREMENTS": "FREE_CPU > 60"})
    _, [warning] = read_requests(write("vm.xml", xml(VM=waiting.record)))
    assert "FREE_CPU is as of the last import; for a host that came from `onehost list`" in warning
