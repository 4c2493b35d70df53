import json

import pytest

from conductor.clouds import BadInput, read_flavor, read_fleet
from conductor.clouds.openstack import records
from conductor.clouds.rules import SUPPORTS
from conductor.files.report import Entry, Report
from tests.support.constraints import holds

SMALL = {"id": "2", "name": "small", "vcpus": 2, "ram": 2048, "disk": 20, "swap": ""}
PINNED = {"hw:cpu_policy": "dedicated"}
MIXED = {"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "^0"}
EMULATOR = {"hw:emulator_threads_policy": "isolate"}
LISTED = {"hw:numa_nodes": "2", "hw:numa_cpus.0": "0", "hw:numa_cpus.1": "1"}
HOST = {
    "traits": ["CUSTOM_FAST"],
    "aggregate.ssd": "true",
    "aggregate.speed": "10",
    "aggregate.tier": ["gold", "silver"],
    "capabilities.cpu_info.features": ["avx2", "aes"],
}


@pytest.fixture
def flavor(write):
    def read(specs):
        return read_flavor(write("f.json", {"flavors": [SMALL | {"extra_specs": specs}]}), "small")

    return read


def test_the_clients_shape_is_read_by_id(write):
    listed = {"ID": "2", "Name": "s", "RAM": 512, "Disk": 20, "VCPUs": 1, "Properties": {}}
    spec, warnings = read_flavor(write("f.json", [listed | {"Ephemeral": 5, "Swap": 1025}]), "2")
    assert (spec.resources, warnings) == ({"vcpu": 1, "memory_mb": 512, "disk_gb": 27}, [])


def test_a_list_without_extra_specs_is_pointed_out(write):
    _, [warning] = read_flavor(write("f.json", [SMALL]), "small")
    assert "export with --long" in warning


def test_resource_classes_override_add_and_remove(flavor):
    spec, _ = flavor({"resources:VCPU": "4", "resources:DISK_GB": "0", "resources:VGPU": "1"})
    assert spec.resources == {"vcpu": 4, "memory_mb": 2048, "vgpu": 1}


@pytest.mark.parametrize(
    ("specs", "cpus", "numa"),
    [
        ({"hw:cpu_policy": "shared"}, {"vcpu": 2}, None),
        ({"hw:numa_nodes": "2"}, {"vcpu": 2}, {"nodes": 2}),
        ({"hw:mem_page_size": "small"}, {"vcpu": 2}, {}),
        ({"hw:mem_page_size": "1GB"}, {"vcpu": 2}, {"page_kb": 1 << 20}),
        ({"hw:mem_page_size": "2048"}, {"vcpu": 2}, {"page_kb": 2048}),
        (PINNED | {"hw:mem_page_size": "large"}, {"pcpu": 2}, {"page_kb": "large"}),
        (PINNED | {"hw:cpu_thread_policy": "require"}, {"pcpu": 2}, {"threads": "require"}),
        (PINNED | EMULATOR, {"pcpu": 2}, {"emulator": "isolate"}),
        ({"resources:PCPU": "3"} | EMULATOR, {"pcpu": 2}, {"emulator": "isolate"}),
        (MIXED, {"vcpu": 1, "pcpu": 1}, {}),
        (LISTED | {"hw:numa_mem.0": "1024", "hw:numa_mem.1": "1024"}, {"vcpu": 2}, {"nodes": 2}),
    ],
)
def test_hw_specs_shape_the_guest(flavor, specs, cpus, numa):
    spec, warnings = flavor(specs)
    assert spec.resources == cpus | {"memory_mb": 2048, "disk_gb": 20}
    assert (spec.to_json().get("numa"), spec.constraints, warnings) == (numa, [], [])


def test_isolated_threads_need_a_host_without_siblings_as_in_nova(flavor):
    spec, _ = flavor(PINNED | {"hw:cpu_thread_policy": "isolate"})
    [rule] = spec.constraints
    assert (spec.numa.threads, holds(rule, {})) == ("isolate", True)
    assert not holds(rule, {"traits": ["HW_CPU_HYPERTHREADING"]})


@pytest.mark.parametrize(
    ("specs", "need"),
    [
        (LISTED | {"hw:numa_mem.0": "512", "hw:numa_mem.1": "1536"}, "nodes of unlike sizes"),
        (MIXED | {"hw:numa_nodes": "2"}, "nodes of unlike sizes"),
        ({"pci_passthrough:alias": "t4:1"}, "a PCI alias that is not in the file"),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(flavor, specs, need):
    spec, [warning] = flavor(specs)
    [rule] = spec.constraints
    assert (rule.attribute, need in rule.value, need in warning) == (SUPPORTS, True, True)


@pytest.mark.parametrize(
    ("specs", "cause"),
    [
        ({"hw:numa_nodes": "3"}, "2 vcpu do not split evenly over 3"),
        ({"hw:numa_nodes": "two"}, "hw:numa_nodes: takes a whole number"),
        ({"hw:mem_page_size": "huge"}, "hw:mem_page_size: takes small, large, any or a size"),
        ({"hw:cpu_policy": "pinned"}, "hw:cpu_policy: takes one of shared, dedicated, mixed"),
        ({"hw:cpu_policy": "mixed"}, "needs hw:cpu_dedicated_mask"),
        ({"pci_passthrough:alias": "t4"}, "takes NAME:COUNT"),
    ],
)
def test_a_shape_that_nova_would_not_build_is_an_error(flavor, specs, cause):
    with pytest.raises(BadInput, match=cause):
        flavor(specs)


def test_pci_aliases_are_read_from_lines_after_the_flavors(write):
    specs = PINNED | {"pci_passthrough:alias": "t4:2, fast nic:1"}
    documents = [
        [SMALL | {"extra_specs": specs}],
        {"name": "t4", "vendor_id": "10DE", "product_id": "1eb8", "numa_policy": "required"},
        {"name": "fast nic", "resource_class": "my-nic", "traits": "blue,!old"},
        {"name": "any vf", "device_type": "type-VF"},
    ]
    spec, [warning] = read_flavor(write("f.json", "\n".join(map(json.dumps, documents))), "small")
    assert spec.resources.items() >= {"custom_pci_10de_1eb8": 2, "custom_my_nic": 1}.items()
    assert spec.devices["custom_pci_10de_1eb8"].numa == "required"
    assert list(map(str, spec.devices["custom_my_nic"].constraints)) == [
        "traits contains CUSTOM_BLUE",
        "not (traits contains CUSTOM_OLD)",
    ]
    assert warning.endswith("the PCI NUMA policy legacy is taken as preferred")


def test_a_numbered_groups_traits_are_those_of_its_device(flavor):
    spec, warnings = flavor({"resources1:VGPU": "1", "trait1:CUSTOM_OLD": "forbidden"})
    assert [*map(str, spec.devices["vgpu"].constraints)] == ["not (traits contains CUSTOM_OLD)"]
    assert (spec.constraints, warnings) == ([], [])


@pytest.mark.parametrize(
    ("key", "value", "passes"),
    [
        ("trait:CUSTOM_FAST", "required", True),
        ("trait:CUSTOM_FAST", "forbidden", False),
        ("aggregate_instance_extra_specs:ssd", "true", True),
        ("ssd", "True", False),
        ("ssd", "t*", False),
        ("speed", "= 4", True),
        ("speed", "== 4", False),
        ("speed", "== 10.0", True),
        ("speed", "<= 9", False),
        ("speed", ">=4", False),
        ("speed", "> 4", False),
        ("speed", "s< 4", True),
        ("speed", "s== 10.0", False),
        ("absent", "!= 4", False),
        ("absent", "s!= 4", False),
        ("tier", "silver", True),
        ("tier", "s!= gold", True),
        ("ssd", "s!= true", False),
        ("tier", "<or> tin <or> gold", True),
        ("tier", "<or> tin gold", False),
        ("tier", "<in> ilv", True),
        ("capabilities:cpu_info:features", "<all-in> avx aes", True),
        ("capabilities:cpu_info:features", "<all-in> avx sse", False),
    ],
)
def test_an_extra_spec_keeps_its_meaning(flavor, key, value, passes):
    spec, _ = flavor({key: value})
    assert all(holds(rule, HOST) for rule in spec.constraints) is passes


@pytest.mark.parametrize(
    ("key", "value"),
    [("speed", ">= fast"), ("speed", "<or>"), ("trait:X", "yes"), ("resources:VGPU", "-1")],
)
def test_a_broken_extra_spec_is_named(flavor, key, value):
    with pytest.raises(BadInput, match=f"f.json, flavor small: {key}: "):
        flavor({key: value})


def test_an_unknown_flavor_gets_the_nearest_name(write):
    with pytest.raises(BadInput, match="flavor smal: is not in the file; the nearest: small"):
        read_flavor(write("f.json", [SMALL]), "smal")


def test_novas_records_alone_are_no_fleet(write):
    with pytest.raises(BadInput, match="add --placement-url or --cloud"):
        read_fleet([write("f.json", [SMALL])])


def test_the_api_and_the_client_give_the_same_records(samples):
    def saved(*documents):
        report = Report()
        entries = [Entry("sample", item) for document in documents for item in document]
        found = records.Saved.of(entries, report)
        assert report.finish() == []
        [aggregate], [server] = found.aggregates, found.servers.values()
        return found.flavors["7"], aggregate.zone, aggregate.hosts, server.zone, server.flavor

    def load(name):
        return json.loads((samples / f"openstack/{name}.json").read_text())

    printed = load("placement-and-cli-shapes")
    kinds = ("flavor", "aggregate", "server")
    from_client = saved(*(printed[f"{kind} list, API 2.100"] for kind in kinds))
    assert from_client == saved(*(load(f"{kind}s")[f"{kind}s"] for kind in kinds))
    assert from_client[1:] == ("london", ["compute"], "us-west", "m1.tiny")
