"""VMs deployed by a real oned, set up as the manual says. Each test has a cluster of its own."""

import re
from collections import Counter
from contextlib import contextmanager
from xml.etree.ElementTree import tostring

import pytest

from conductor.clouds import read_fleet
from tests.clouds.opennebula.front_end import ROOT
from tests.clouds.opennebula.oned import Oned
from tests.support.servers import wait_until
from tests.support.shorthand import conductor, printed


@contextmanager
def started(source, home):
    oned = Oned(source, home)
    try:
        yield oned
    finally:
        oned.stop()


class Cluster:
    def __init__(self, oned, name, hosts):
        self.oned, self.name, self.id = oned, name, oned.call("cluster.allocate", name)
        self.hosts = [oned.add_host(f"{name}-{n}", self.id) for n in range(hosts)]
        self.datastore = oned.add_datastore(name, self.id)

    def boot(self, *templates):
        here = f'SCHED_REQUIREMENTS = "CLUSTER_ID = {self.id}"'
        return self.oned.boot(*(f"{template}\n{here}" for template in templates))


def test_the_manual_goes_from_stock_to_shadow_to_live_and_back(built, tmp_path):
    too_large = "CPU = 99\nMEMORY = 64"
    with started(built, tmp_path) as oned:
        oned.follow("2. Shadow mode")
        cluster = Cluster(oned, "one", hosts=1)
        *small, refused = cluster.boot("", "", "", too_large)
        assert [oned.host_of(number) for number in small] == cluster.hosts * 3
        assert "[HOST] Not enough CPU" in oned.reason(refused)
        report = oned.follow("3. Read the differences")
        assert "stock left it out; we would choose host 0" in report
        assert "same=2 elsewhere=0 only_ours=" in report

        oned.follow("4. Go live")
        assert oned.host_of(*cluster.boot("")) == cluster.hosts[0]
        wait_until(lambda: oned.reason(refused) == "No host fits: not enough CPU (1 host)")

        oned.follow("5. Go back")
        assert oned.host_of(*cluster.boot("")) == cluster.hosts[0]
        wait_until(lambda: "[HOST] Not enough CPU" in oned.reason(refused))


@pytest.fixture(scope="module")
def oned(built, tmp_path_factory):
    with started(built, tmp_path_factory.mktemp("one")) as oned:
        oned.follow("2. Shadow mode")
        oned.follow("4. Go live")
        oned.follow("Rebalancing")
        yield oned


@pytest.fixture
def cluster(oned, request):
    yield Cluster(oned, re.sub(r"[^a-z]", "", request.node.name)[-30:], hosts=3)
    for number in oned.waiting():
        oned.call("vm.recover", number, 3)


def test_groups_hold(oned, cluster):
    first, second, third = cluster.hosts
    group = oned.call(
        "vmgroup.allocate",
        f"""NAME = shop
        ROLE = [ NAME = web, POLICY = ANTI_AFFINED ]
        ROLE = [ NAME = db, POLICY = AFFINED, HOST_ANTI_AFFINED = "{first},{third}" ]
        ROLE = [ NAME = app ]
        ROLE = [ NAME = cache, HOST_AFFINED = "{second}" ]
        AFFINED = "app, cache"
        ANTI_AFFINED = "web, db"
        """,
    )
    roles = ("db", "db", "app", "cache", "web", "web", "web")
    *placed, extra = cluster.boot(
        *(f"VMGROUP = [ VMGROUP_ID = {group}, ROLE = {r} ]" for r in roles)
    )
    assert [oned.host_of(number) for number in placed] == [second] * 4 + [first, third]
    assert oned.reason(extra) == (
        "No host fits: anti-affinity with role db (1 host); anti-affinity with role web (2 hosts)"
    )


def test_ranks_choose_the_host_datastore_and_network_and_a_bad_vm_spoils_nothing(oned, cluster):
    oned.call("host.update", cluster.hosts[1], "PRIORITY = 5", 1)
    fast = oned.add_datastore("fast", cluster.id, "TYPE = SYSTEM_DS\nSPEED = 9\nLIMIT_MB = 1432000")
    networks = [
        oned.add_network(
            f"n{speed}", cluster.id, f"SPEED = {speed}\nAR = [ TYPE = ETHER, SIZE = 2 ]"
        )
        for speed in (10, 1)
    ]
    template = """SCHED_RANK = PRIORITY
        SCHED_DS_RANK = SPEED
        DISK = [ TYPE = swap, SIZE = 1000 ]
        NIC = [ NETWORK_MODE = auto, SCHED_RANK = SPEED ]"""
    bad, *good = cluster.boot(
        "PCI = [ VENDOR = 10de ]\nCPU = 0.1\nMEMORY = 99999999999", *[template] * 3
    )
    vms = [oned.running(number) for number in good]
    found = [
        [int(vm.findtext(path)) for vm in vms]
        for path in (".//HISTORY/HID", ".//HISTORY/DS_ID", "TEMPLATE/NIC/NETWORK_ID")
    ]
    assert found == [
        [cluster.hosts[1]] * 3,
        [fast, fast, cluster.datastore],
        [networks[0], networks[0], networks[1]],
    ]
    assert oned.reason(bad).startswith("Cannot read the VM: resources.memory_mb")


def test_a_vm_is_rescheduled_and_resumed(oned, cluster):
    [number] = cluster.boot("")
    before = oned.host_of(number)
    oned.call("vm.action", "resched", number)
    assert oned.host_of(number) in set(cluster.hosts) - {before}
    oned.call("vm.action", "undeploy-hard", number)
    wait_until(lambda: oned.show("vm", number).findtext("STATE") == "9")
    oned.call("vm.action", "resume", number)
    assert oned.host_of(number) in cluster.hosts


def test_a_cluster_is_evened_out_and_then_packed(oned, cluster):
    def optimized(policy):
        settings = f'ONE_DRS = [ POLICY = "{policy}", AUTOMATION = "full" ]'
        oned.call("cluster.update", cluster.id, settings, 1)
        oned.call("cluster.optimize", cluster.id)

    def spread():
        return sorted(Counter(map(oned.host_of, numbers)).values())

    numbers = cluster.boot(*["CPU = 1\nMEMORY = 1024\nSCHED_RANK = RUNNING_VMS"] * 6)
    assert spread() == [6]
    optimized("balance")
    wait_until(lambda: spread() == [2, 2, 2], timeout=120)
    wait_until(lambda: oned.show("cluster", cluster.id).findtext("PLAN/STATE") != "1", timeout=60)
    optimized("pack")
    wait_until(lambda: spread() == [6], timeout=120)


@pytest.mark.parametrize(
    ("needs", "pinned", "fit", "lack"),
    [
        ("PCI = [ VENDOR = 10de ]", False, 3, "no such PCI device free"),
        (
            "CPU = 1\nMEMORY = 1024\nTOPOLOGY = [ HUGEPAGE_SIZE = 2 ]",
            False,
            6,
            "too few huge pages",
        ),
        (
            "VCPU = 2\nTOPOLOGY = [ PIN_POLICY = CORE ]",
            True,
            6,
            "too few CPUs to pin on a NUMA node",
        ),
    ],
    ids=["pci", "pages", "cores"],
)
def test_hardware_is_used_up(oned, cluster, needs, pinned, fit, lack):
    for host in cluster.hosts if pinned else ():
        oned.call("host.update", host, "PIN_POLICY = PINNED", 1)
    *placed, extra = cluster.boot(*[needs] * (fit + 1))
    assert sorted(map(oned.host_of, placed)) == sorted(cluster.hosts * (fit // 3))
    assert oned.reason(extra) == f"No host fits: {lack} (3 hosts)"


def test_an_import_has_the_threads_pages_and_device_that_oned_gave(oned, cluster, tmp_path):
    for host in cluster.hosts:
        oned.call("host.update", host, "PIN_POLICY = PINNED", 1)
    [number] = cluster.boot(
        "VCPU = 2\nMEMORY = 1024\nTOPOLOGY = [ PIN_POLICY = CORE, HUGEPAGE_SIZE = 2 ]\n"
        "PCI = [ VENDOR = 10de ]"
    )
    shown = {"host": oned.show("host", oned.host_of(number)), "vm": oned.show("vm", number)}
    for name, element in shown.items():
        (tmp_path / f"{name}.xml").write_bytes(tostring(element))
    data, warnings = read_fleet(sorted(tmp_path.iterdir()))
    [vm], [host] = data.instances, data.hosts
    [held], given = vm.numa, shown["vm"].findtext("TEMPLATE/NUMA_NODE/CPUS")
    assert (",".join(map(str, held.cpus)), held.page_kb) == (given, 2048)
    assert sorted(held.threads) == [n for core in host.numa[held.node].cores for n in core]
    assert [each.id for each in vm.devices] == [each.id for each in host.devices] != []
    assert not [each for each in warnings if "in use by no imported VM" in each]

    [alone] = read_fleet([tmp_path / "host.xml"])[0].hosts
    left = alone.numa[held.node]
    assert (left.cores, left.pages, alone.devices) == ([], {2048: 0}, [])


def test_the_documented_export_has_the_load_and_the_datastores(oned, cluster):
    rules = """SCHED_REQUIREMENTS = "FREE_CPU > 60"
        SCHED_DS_REQUIREMENTS = "ID = {}"
        DISK = [ TYPE = swap, SIZE = 1 ]"""
    wanted = oned.add_datastore("second", cluster.id)
    number = oned.call("vm.allocate", f"CPU = 1\nMEMORY = 64\n{rules.format(wanted)}", True)
    section = (ROOT / "docs/importing.md").read_text().split("## OpenNebula\n")[1]
    export = section.split("```sh\n")[1].split("conductor import")[0]
    export += f"onevm show -x {number} > vm.xml\nonehost list -x > listed.xml"
    oned.run(["sh", "-e", "-c", f'cd "$HOME"; PATH=$PATH:{oned.source}/src/cli\n{export}'])

    for hosts, free_cpu in (("hosts", "700"), ("listed", "800")):
        files = [oned.home / f"{name}.xml" for name in (hosts, "vms", "datastores", "clusters")]
        fleet = {host.name: host for host in read_fleet(files)[0].hosts}
        assert fleet[f"{cluster.name}-0"].attributes["FREE_CPU"] == free_cpu
        flags = " ".join(f"--fleet {file}" for file in files)
        [plan] = printed(conductor(None, f"plan --json --file {oned.home}/vm.xml {flags}"))
        assert plan["outcome"]["selections"][0]["pools"] == {"disk_gb": "second"}
