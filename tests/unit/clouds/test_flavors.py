import json

import pytest

from conductor.clouds import BadInput, read_flavor, read_fleet
from conductor.clouds.openstack import records
from conductor.files.report import Entry, Report
from tests.support.constraints import holds

SMALL = {"id": "2", "name": "small", "vcpus": 2, "ram": 2048, "disk": 20, "swap": ""}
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


def test_dedicated_cpus_are_counted_and_what_is_not_honoured_is_named(flavor):
    spec, warnings = flavor({"hw:cpu_policy": "dedicated", "hw:mem_page_size": "large"})
    assert spec.resources == {"pcpu": 2, "memory_mb": 2048, "disk_gb": 20}
    assert warnings == [
        "f.json, flavor small: hw:cpu_policy=dedicated (CPU pinning) is not honoured",
        "f.json, flavor small: hw:mem_page_size=large (huge pages) is not honoured",
    ]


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
