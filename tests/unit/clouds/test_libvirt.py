"""Hosts from capabilities, which libvirt's test driver cannot vary, and instances from domains."""

import pytest

from conductor.clouds.hardware import number_set
from conductor.clouds.libvirt.agent import Reading
from conductor.clouds.libvirt.hosts import Offer
from conductor.clouds.libvirt.machine import UnreadableError
from tests.support.kvm import GIB_KB, cell, domain, machine, pci

HUGE = "<memoryBacking><hugepages>{}</hugepages></memoryBacking>"


def read(found, **offer):
    return Reading.of(found, Offer(name="h1", **offer), by_uuid=False)


def adopted(vm):
    gpu = pci(0x3B, driver="vfio-pci")
    reading = read(machine(devices=[gpu], domains=[vm]), dedicated_cpus=number_set("2-7,10-15"))
    vms, warnings = reading.adoptions()
    return vms["vm"].to_json(), warnings


@pytest.mark.parametrize(
    ("text", "numbers"),
    [("", set()), ("3", {3}), ("0-3,^2,8", {0, 1, 3, 8}), (" ^1-2, 0-3,", {0, 3})],
)
def test_a_set_of_cpus_is_read(text, numbers):
    assert number_set(text) == numbers


@pytest.mark.parametrize("text", ["3-1", "a", "1-", "-1", "0-16384", "1;2"])
def test_a_bad_set_of_cpus_is_named(text):
    with pytest.raises(ValueError, match=text):
        number_set(text)


def test_each_thread_is_reserved_shared_or_dedicated():
    host = read(
        machine(),
        reserved_cpus={0, 8, 15},
        dedicated_cpus=number_set("6-7,13-15"),
        cpu_ratio=4,
        reserved_memory_mb=1024,
    ).host.to_json()
    assert host["inventory"] == {
        "vcpu": {"total": 9, "ratio": 4},
        "pcpu": {"total": 4},
        "memory_mb": {"total": 32768, "reserved": 1024},
    }
    memory = {"memory_mb": {"total": 16384, "reserved": 512}}
    assert host["numa"] == [
        {
            "id": 0,
            "inventory": {"vcpu": {"total": 6, "ratio": 4}} | memory,
            "pages": {"2048": 1024},
        },
        {
            "id": 1,
            "inventory": {"vcpu": {"total": 3, "ratio": 4}} | memory,
            "cores": [[6, 14], [7], [13]],
            "pages": {"2048": 1024, str(GIB_KB): 4},
        },
    ]
    assert host["attributes"] == {
        "cpu.arch": "x86_64",
        "cpu.vendor": "AMD",
        "cpu.model": "EPYC-Milan",
    }


def test_odd_nodes_are_read_as_they_are():
    cells = [cell(0, [(0, 1, 2, 3)], small_kb=64), cell(8, [(4,)], 0), cell(9, [], 4)]
    host = read(machine(cells), dedicated_cpus={0, 1, 2, 3}, reserved_memory_mb=500).host
    assert [(n.id, n.cores, n.pages) for n in host.numa] == [
        (0, [[0, 1, 2, 3]], {}),
        (8, [], {}),
        (9, [], {}),
    ]
    assert [n.inventory["memory_mb"].capacity_milli // 1000 for n in host.numa] == [15984, 0, 3996]


def test_devices_are_those_named_and_those_bound_to_vfio():
    devices = [
        pci(1, "1a03:2000", "0x030000", driver="ast"),
        pci(2, "8086:154c", "0x020000", node=None, driver="vfio-pci"),
        pci(3),
        pci(4, "10ee:5004", "0x120000", node=0),
    ]
    named = {"10de:1eb8": "", "0000:04:00.0": "fpga"}
    host = read(machine(devices=devices), devices=named).host
    assert [(each.id, each.kind, each.numa) for each in host.devices] == [
        ("0000:02:00.0", "nic", None),
        ("0000:03:00.0", "gpu", 1),
        ("0000:04:00.0", "fpga", 0),
    ]
    assert host.devices[1].attributes == {
        "vendor_id": "10de",
        "product_id": "1eb8",
        "class": "0302",
        "vendor": "NVIDIA",
        "model": "Tesla T4",
    }


def test_on_a_machine_of_one_node_every_device_is_on_it():
    found = machine([cell(0, [(0,)])], [pci(1, node=None, driver="vfio-pci")])
    assert read(found).host.devices[0].numa == 0


@pytest.mark.parametrize(
    ("found", "offer", "reason"),
    [
        (machine(hypervisors=["qemu"]), {}, "cannot use KVM"),
        (machine(), {"dedicated_cpus": {15, 16}}, "lists no CPU 16"),
        (machine(), {"reserved_memory_mb": 99999}, "is more than total"),
        (machine([cell("x", [(0,)])]), {}, "cell id: takes a whole number, not 'x'"),
        (machine()._replace(capabilities="<capa"), {}, "is not XML"),
    ],
)
def test_a_host_that_cannot_be_defined_has_a_reason(found, offer, reason):
    with pytest.raises(UnreadableError, match=reason):
        read(found, **offer)


def test_a_plain_domain_is_on_no_node():
    vm = domain("vm", 8).replace("<vcpu>", "<vcpu current='3'>")
    assert adopted(vm) == ({"host": "h1", "resources": {"vcpu": 3, "memory_mb": 2048}}, [])


def test_a_pinned_domain_has_its_very_threads_pages_and_devices():
    pages = HUGE.format(f"<page size='{GIB_KB}' unit='KiB'/>")
    vm, warnings = adopted(domain("vm", pins=[4, 12], emulator=5, buses=[0x3B, 9], more=pages))
    assert (vm["resources"], warnings) == ({"pcpu": 2, "memory_mb": 2048, "gpu": 1}, [])
    assert vm["numa"] == [
        {
            "node": 1,
            "resources": {"pcpu": 2, "memory_mb": 2048},
            "cpus": [4, 12],
            "emulator_cpus": [5],
            "page_kb": GIB_KB,
        }
    ]
    assert [each["id"] for each in vm["devices"]] == ["0000:3b:00.0"]


def test_a_vcpu_with_no_pin_of_its_own_has_the_domains():
    def confined(cpuset, pins):
        return adopted(domain("vm", pins=pins).replace("<vcpu>", f"<vcpu cpuset='{cpuset}'>"))

    assert confined("3", [2])[0]["numa"][0]["cpus"] == [2, 3]
    assert confined("3", [2, 10])[0]["numa"][0]["cpus"] == [2, 10]
    vm, [warning] = confined("2-3", [])
    assert (vm["resources"]["vcpu"], "several dedicated CPUs" in warning) == (2, True)


def test_memory_is_charged_where_each_guest_node_is_bound():
    cells = "".join(f"<cell id='{n}' memory='{gb * GIB_KB}'/>" for n, gb in enumerate((1, 3)))
    bound = "<memnode cellid='0' nodeset='1'/><memnode cellid='1' nodeset='0'/>"
    more = f"<cpu><numa>{cells}</numa></cpu><numatune>{bound}</numatune>"
    vm, _ = adopted(domain("vm", memory_gb=4, more=more))
    assert [(each["node"], each["resources"]) for each in vm["numa"]] == [
        (0, {"vcpu": 1, "memory_mb": 3072}),
        (1, {"vcpu": 1, "memory_mb": 1024}),
    ]


def test_what_has_no_certain_place_is_warned_of():
    vm, warnings = adopted(domain("vm", pins=["2-3"], more=HUGE.format("")))
    assert [(n["resources"]["memory_mb"], n["page_kb"]) for n in vm["numa"]] == [(1024, 2048)] * 2
    assert vm["resources"] == {"vcpu": 2, "memory_mb": 2048}
    assert warnings == [
        "domain vm: has a vCPU that may run on several dedicated CPUs; it counts as shared",
        "domain vm: has huge pages on no stated node; they are charged evenly to all",
    ]
