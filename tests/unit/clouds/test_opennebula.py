import pytest

from conductor.clouds import BadInput, read_fleet, read_requests
from tests.support.constraints import holds

LOCAL_DISK = "<DS><ID>0</ID><TOTAL_MB>102400</TOTAL_MB><FREE_MB>40960</FREE_MB></DS>"
CLONE = "<DISK><CLONE>YES</CLONE><CLONE_TARGET>SYSTEM</CLONE_TARGET><SIZE>51200</SIZE></DISK>"


def host(state=2, template=""):
    return f"""<HOST><ID>1</ID><NAME>h1</NAME><STATE>{state}</STATE><CLUSTER_ID>5</CLUSTER_ID>
      <HOST_SHARE><TOTAL_CPU>800</TOTAL_CPU><MAX_CPU>1650</MAX_CPU><CPU_USAGE>250</CPU_USAGE>
        <MAX_MEM>4194305</MAX_MEM><MEM_USAGE>1048576</MEM_USAGE>
        <DATASTORES>{LOCAL_DISK}</DATASTORES></HOST_SHARE>
      <TEMPLATE>{template}</TEMPLATE></HOST>"""


def vm(state=1, template=CLONE, user=""):
    return f"""<VM><ID>9</ID><GNAME>dev</GNAME><STATE>{state}</STATE>
      <TEMPLATE><CPU>0.5</CPU><VCPU>4</VCPU><MEMORY>512</MEMORY>{template}</TEMPLATE>
      <USER_TEMPLATE>{user}</USER_TEMPLATE><HISTORY_RECORDS>
        <HISTORY><SEQ>0</SEQ><HOSTNAME>old</HOSTNAME></HISTORY>
        <HISTORY><SEQ>1</SEQ><HOSTNAME>h1</HOSTNAME><DS_ID>7</DS_ID></HISTORY>
      </HISTORY_RECORDS></VM>"""


def datastore(number, cluster=5, template=""):
    return f"""<DATASTORE><ID>{number}</ID><NAME>ds{number}</NAME><TYPE>1</TYPE>
      <CLUSTERS><ID>{cluster}</ID></CLUSTERS><TEMPLATE>{template}</TEMPLATE>
      <TOTAL_MB>10240</TOTAL_MB><FREE_MB>8192</FREE_MB><USED_MB>1024</USED_MB></DATASTORE>"""


def test_a_host_offers_what_is_schedulable_and_keeps_its_usage(write):
    data, warnings = read_fleet([write("h.xml", host())])
    totals = {name: each.total for name, each in data.hosts[0].inventory.items()}
    assert totals == {"vcpu": 16.5, "memory_mb": 4096, "disk_gb": 100}
    assert data.host_usage == {"h1": {"vcpu": 2.5, "memory_mb": 1024, "disk_gb": 60}}
    assert (data.cordons, warnings) == ({}, [])


def test_a_disabled_host_is_cordoned(write):
    data, _ = read_fleet([write("h.xml", host(state=4))])
    assert data.cordons == {"h1": "DISABLED in OpenNebula"}


def test_the_first_place_that_has_a_name_wins_and_credentials_stay_out(write):
    own = "<NAME>other</NAME><ROOM>a</ROOM><VCENTER_PASSWORD>x</VCENTER_PASSWORD>"
    cluster = "<CLUSTER><ID>5</ID><TEMPLATE><ROOM>b</ROOM><SITE>c</SITE></TEMPLATE></CLUSTER>"
    data, warnings = read_fleet([write("h.xml", host(template=own)), write("c.xml", cluster)])
    found = data.hosts[0].attributes
    names = ("NAME", "ROOM", "SITE", "VCENTER_PASSWORD")
    assert [found.get(name) for name in names] == ["h1", "a", "c", None]
    assert warnings == [
        "h.xml, HOST 1: VCENTER_PASSWORD looks like a credential, so it is left out"
    ]


def test_a_running_vm_is_charged_to_the_datastore_that_it_is_on(write):
    stores = (
        datastore(0, template="<SHARED>NO</SHARED>")
        + datastore(7, template="<LIMIT_MB>4096</LIMIT_MB>")
        + datastore(8, cluster=6)
    )
    data, _ = read_fleet(
        [
            write("v.xml", vm(state=3)),
            write("h.xml", host()),
            write("d.xml", f"<DATASTORE_POOL>{stores}</DATASTORE_POOL>"),
        ]
    )
    assert data.hosts[0].pools == ["ds0@h1", "ds7"]
    assert "disk_gb" not in data.hosts[0].inventory
    assert {
        pool.name: (pool.inventory["disk_gb"].total, data.pool_usage[pool.name]["disk_gb"])
        for pool in data.pools
    } == {"ds0@h1": (100, 60), "ds7": (4, 1), "ds8": (10, 2)}
    assert data.instances[0].to_json() == {
        "instance_id": "one-9",
        "host": "h1",
        "project": "dev",
        "resources": {"vcpu": 0.5, "memory_mb": 512, "disk_gb": 50},
        "pools": {"disk_gb": "ds7"},
        "source": "opennebula",
    }


def test_a_vm_needs_its_host_in_the_same_import(write):
    with pytest.raises(BadInput, match=r"v\.xml, VM 9: runs on h1, which is not in this import"):
        read_fleet([write("v.xml", vm(state=8))])


def test_a_pending_vm_is_not_adopted(write):
    data, [warning] = read_fleet([write("v.xml", vm()), write("h.xml", host())])
    assert data.instances == []
    assert "is on no host" in warning


def test_a_bad_number_names_its_element(write):
    with pytest.raises(BadInput, match="HOST 1: HOST_SHARE/MAX_CPU: takes a number, not '16,5'"):
        read_fleet([write("h.xml", host().replace("1650", "16,5"))])


@pytest.mark.parametrize(("linked_clone_gb", "disk_gb"), [(None, 51), (10, 11), (0, 1), (99, 51)])
def test_only_clones_are_charged_as_linked_clones(write, linked_clone_gb, disk_gb):
    swap = "<DISK><TYPE>swap</TYPE><SIZE>1024</SIZE></DISK>"
    linked = "<DISK><CLONE>NO</CLONE><LN_TARGET>NONE</LN_TARGET><SIZE>9999</SIZE></DISK>"
    path = write("v.xml", vm(template=CLONE + swap + linked))
    [request], _ = read_requests(path, linked_clone_gb=linked_clone_gb)
    assert request.resources["disk_gb"] == disk_gb


@pytest.mark.parametrize(
    ("rank", "strategy"),
    [("RUNNING_VMS", "pack"), ("- RUNNING_VMS", "spread"), ("FREE_CPU", "spread"), ("A * 2", None)],
)
def test_a_rank_is_mapped_or_warned_of(write, rank, strategy):
    [request], warnings = read_requests(write("v.xml", vm(user=f"<SCHED_RANK>{rank}</SCHED_RANK>")))
    assert request.strategy == strategy
    assert [rank in warning for warning in warnings] == ([] if strategy else [True])


def test_broken_requirements_stop_a_request_but_not_an_adoption(write):
    path = write("v.xml", vm(state=3, user="<SCHED_REQUIREMENTS>A == 1</SCHED_REQUIREMENTS>"))
    with pytest.raises(BadInput, match="VM 9: USER_TEMPLATE/SCHED_REQUIREMENTS: has a syntax"):
        read_requests(path)
    data, [warning] = read_fleet([path, write("h.xml", host())])
    assert data.instances[0].constraints == []
    assert "is adopted without constraints" in warning


def test_a_real_stuck_vm_lacks_only_disk_and_fits_as_a_linked_clone(samples):
    data, _ = read_fleet([samples / "opennebula/host-6.0.xml"])
    [kvm] = data.hosts
    used = data.host_usage[kvm.name]
    free = {name: each.total - used[name] for name, each in kvm.inventory.items()}
    assert free["disk_gb"] == pytest.approx(482237 / 1024, abs=0.002)

    for linked_clone_gb, short_of in ((None, {"disk_gb": 550}), (20, {})):
        path = samples / "opennebula/vm-6.0.xml"
        [request], _ = read_requests(path, linked_clone_gb=linked_clone_gb)
        assert [holds(rule, kvm.attributes) for rule in request.constraints] == [True] * 4
        assert {k: v for k, v in request.resources.items() if v > free[k]} == short_of


def test_pools_of_an_older_release_are_read(samples):
    data, _ = read_fleet(sorted(samples.glob("opennebula/*pool.xml")))
    assert {host.name: host.pools for host in data.hosts} == {
        "dummyhost": ["system"],
        "thost": ["system"],
    }
    assert [each.instance_id for each in data.instances] == ["one-6", "one-7", "one-8"]
