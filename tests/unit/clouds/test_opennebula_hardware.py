"""An import's NUMA nodes and PCI devices, and where a VM is then planned."""

import pytest

from conductor.clouds import read_fleet, read_requests
from conductor.clouds.rules import SUPPORTS
from tests.support.opennebula import host, vm, xml
from tests.support.shorthand import conductor, printed

GIB_KB = 1 << 20
T4 = {"VENDOR": "10de", "DEVICE": "1eb8", "CLASS": "0302"}
NIC = {"VENDOR": "8086", "DEVICE": "154c", "CLASS": "0200"}


def card(bus, ids, **fields):
    return ids | {"ADDRESS": f"0000:0{bus}:00:0", "SHORT_ADDRESS": f"0{bus}:00.0"} | fields


def node(number, cores, used_gb=0):
    return {
        "NODE_ID": number,
        "CORE": [{"CPUS": each} for each in cores],
        "MEMORY": {"TOTAL": 4 * GIB_KB, "USAGE": used_gb * GIB_KB},
        "HUGEPAGE": [{"SIZE": 2048, "PAGES": 1024, "USAGE": used_gb * 512}, {"SIZE": GIB_KB}],
    }


# VM 7 has the core of thread 0, 1 GiB of pages and the first card; thread 7 is isolated.
SHARE = {
    "DATASTORES": {"DS": {"ID": 0, "TOTAL_MB": 1024, "FREE_MB": 1024}},
    "NUMA_NODES": {
        "NODE": [node(0, ["0:7,4:-1", "1:-1,5:-1"], 1), node(1, ["2:-1,6:-1", "3:-1,7:-2"])]
    },
    "PCI_DEVICES": {
        "PCI": [
            card(1, T4, VMID=7, NUMA_NODE=0),
            card(2, T4, VMID=-1, NUMA_NODE=1),
            card(3, NIC, VMID=-1, NUMA_NODE="-"),
        ]
    },
}
HOST = xml(HOST=host(0, vms=[7], share=SHARE, PIN_POLICY="PINNED"))
CORES = {"PIN_POLICY": "CORE", "HUGEPAGE_SIZE": 2}
GIVEN = {"TOTAL_CPUS": 1, "MEMORY": GIB_KB, "NODE_ID": 0, "MEMORY_NODE_ID": 0, "CPUS": "0"}
RUNNING = xml(
    VM=vm(
        7, state=3, on={"HOSTNAME": "node0"}, TOPOLOGY=CORES, NUMA_NODE=GIVEN, PCI=card(1, T4)
    ).record
)


@pytest.fixture
def asked(write):
    def read(**template):
        [request], warnings = read_requests(write("new.xml", xml(VM=vm(9, **template).record)))
        return request, warnings

    return read


def test_a_running_vm_holds_what_oned_gave_it(write):
    data, warnings = read_fleet([write("h.xml", HOST), write("v.xml", RUNNING)])
    [found], [instance] = data.hosts, data.instances
    assert [(each.cores, each.pages) for each in found.numa] == [
        ([[0, 4], [1, 5]], {2048: 1024}),
        ([[2, 6], [3]], {2048: 1024}),
    ]
    assert [(each.kind, each.numa) for each in found.devices] == [
        ("gpu", 0),
        ("gpu", 1),
        ("nic", None),
    ]
    assert instance.to_json()["numa"] == [
        {
            "node": 0,
            "resources": {"pcpu": 1, "memory_mb": 1024},
            "cpus": [0],
            "idle_cpus": [4],
            "page_kb": 2048,
        }
    ]
    assert ([each.id for each in instance.devices], warnings) == (["0000:01:00:0"], [])
    assert instance.hardware.numa.to_json() == {"page_kb": 2048, "threads": "isolate"}


def test_what_a_vm_outside_the_import_holds_is_left_out(write):
    data, [warning] = read_fleet([write("h.xml", HOST)])
    first = data.hosts[0].numa[0]
    assert (first.cores, first.pages) == ([[1, 5]], {2048: 512})
    assert first.inventory["memory_mb"].to_json() == {"total": 3072}
    assert [each.id for each in data.hosts[0].devices] == ["0000:02:00:0", "0000:03:00:0"]
    assert "in use by no imported VM" in warning


def test_only_a_pinned_host_has_threads_to_give(write):
    data, _ = read_fleet([write("h.xml", xml(HOST=host(0, share=SHARE)).replace(":7,", ":-1,"))])
    assert "pcpu" not in data.hosts[0].stock


@pytest.mark.parametrize("with_vm", [True, False])
def test_a_new_vm_gets_what_is_free(write, with_vm):
    guest = {"TOTAL_CPUS": 2, "MEMORY": GIB_KB}
    new = vm(9, CPU=2, TOPOLOGY=CORES, NUMA_NODE=guest, PCI=[T4, NIC])
    fleet = f"--fleet {write('h.xml', HOST)}" + f" --fleet {write('v.xml', RUNNING)}" * with_vm
    done = conductor(None, f"plan --json {fleet} --file {write('n.xml', xml(VM=new.record))}")
    [selection] = printed(done)[0]["outcome"]["selections"]
    assert [(each["node"], sorted(each["cpus"])) for each in selection["numa"]] == [(1, [2, 3])]
    assert {each["id"] for each in selection["devices"]} == {"0000:02:00:0", "0000:03:00:0"}


@pytest.mark.parametrize(
    ("topology", "nodes", "pcpu", "numa"),
    [
        ({"PIN_POLICY": "NONE", "SOCKETS": 2}, 0, None, None),
        ({"HUGEPAGE_SIZE": 1024}, 1, None, {"page_kb": GIB_KB}),
        ({"PIN_POLICY": "THREAD"}, 2, 4, {"nodes": 2}),
        ({"PIN_POLICY": "thread", "THREADS": 2}, 1, 2, {"threads": "require"}),
    ],
)
def test_a_topology_is_translated(asked, topology, nodes, pcpu, numa):
    guest = [{"TOTAL_CPUS": 2, "MEMORY": GIB_KB // max(nodes, 1)}] * nodes
    request, warnings = asked(CPU=4, TOPOLOGY=topology, NUMA_NODE=guest)
    assert (request.resources.get("pcpu"), request.to_json().get("numa")) == (pcpu, numa)
    assert (request.constraints, warnings) == ([], [])


def test_devices_by_address_are_taken_for_gpus(asked):
    request, [warning] = asked(PCI=[{"SHORT_ADDRESS": f"0{bus}:00.0"} for bus in (1, 2)])
    assert (request.resources["gpu"], request.constraints) == (2, [])
    [rule] = request.devices["gpu"].constraints
    assert str(rule) == 'SHORT_ADDRESS = "01:00.0" or SHORT_ADDRESS = "02:00.0"'
    assert warning.endswith("a PCI without a CLASS is taken for a gpu")


@pytest.mark.parametrize(
    ("template", "need"),
    [
        ({"TOPOLOGY": {"NODE_AFFINITY": 1}}, "a named NUMA node"),
        ({"PCI": [T4, T4 | {"DEVICE": "20b0"}]}, "unlike gpu devices"),
        (
            {
                "TOPOLOGY": CORES,
                "NUMA_NODE": [{"TOTAL_CPUS": n, "MEMORY": 1 << 19} for n in (1, 2)],
            },
            "NUMA nodes of unlike sizes",
        ),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(asked, template, need):
    request, [warning] = asked(**template)
    [rule] = request.constraints
    assert (rule.attribute, need in rule.value, need in warning) == (SUPPORTS, True, True)


@pytest.mark.parametrize(("vms", "pages"), [(4, {2048: 1024}), (5, {})])
def test_pages_that_plain_vms_must_be_in_count_as_ordinary_memory(write, vms, pages):
    share = SHARE | {"NUMA_NODES": {"NODE": [node(0, ["0:-1"]), node(1, ["1:-1"])]}}
    data, warnings = read_fleet([write("h.xml", xml(HOST=host(0, vms=range(vms), share=share)))])
    assert [each.pages for each in data.hosts[0].numa] == [pages, pages]
    assert any("count as ordinary memory" in each for each in warnings) == (not pages)
