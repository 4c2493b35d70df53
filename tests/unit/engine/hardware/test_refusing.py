"""Refusals, remedies, warnings and counts that speak of nodes and devices."""

import pytest
from pydantic import ValidationError

from scheduler_worker.contract import Adoption, Host, Request
from scheduler_worker.engine.analysis.breaches import overfull
from scheduler_worker.engine.analysis.capacity import capacity
from tests.support.hardware import gpu, machine, node, on_node, running
from tests.support.shorthand import rule


def changes(found):
    return [each["change"] for each in found["remedies"]]


def test_a_refusal_gives_the_most_that_one_node_has(make_world, plan):
    hosts = dict.fromkeys(("h0", "h1"), machine(node(0, vcpu=8), node(1, vcpu=8)))
    vms = {
        name: running(name, on_node(0, vcpu=n), on_node(1, vcpu=n))
        for name, n in (("h0", 5), ("h1", 4))
    }
    found = plan(make_world(hosts, vms), resources={"vcpu": 6}, numa={})
    assert found["reason"] == "no_capacity"
    assert found["summary"] == "No suitable host has enough vcpu on one NUMA node"
    assert found["message"] == (
        "Not enough vcpu on one NUMA node; closest are h1 (needs 6, has at most 4 free on a node), "
        "h0 (needs 6, has at most 3 free on a node)"
    )
    assert (found["closest"][0]["needed"], found["closest"][0]["available"]) == (6, 4)
    assert changes(found) == [{"resources": {"vcpu": 4}}, {"numa": {"nodes": 2}}]


def test_shares_of_two_devices_do_not_add_up(make_world, plan):
    hosts = {"h": machine(devices=[gpu("a"), gpu("b")])}
    world = make_world(hosts, {"one": running("h", a=0.6), "two": running("h", b=0.6)})
    found = plan(world, resources={"gpu": 0.5})
    assert found["message"] == (
        "Not enough gpu on one shareable device; "
        "closest is h (needs 0.5, has at most 0.4 free on one)"
    )
    assert changes(found) == [{"resources": {"gpu": 0.4}}]


def test_parts_that_are_on_different_nodes_are_said_to_be(make_world, plan):
    hosts = {"h": machine(node(0, vcpu=2), node(1, vcpu=8), devices=[gpu("a", 0)])}
    vm = {"resources": {"vcpu": 4, "gpu": 1}, "numa": {}, "devices": {"gpu": {"numa": "required"}}}
    found = plan(make_world(hosts), **vm)
    assert found["rejected"] == [{"rule": "room on the same NUMA nodes", "hosts": 1}]
    assert {"devices": {"gpu": {"numa": "preferred"}}} in changes(found)


@pytest.mark.parametrize(
    ("resources", "numa", "rule_named", "change"),
    [
        ({"memory_mb": 1024}, {"page_kb": 2048}, "memory_mb in 2048 KiB pages", {"page_kb": "any"}),
        ({"pcpu": 3}, {"threads": "isolate"}, "pcpu as whole cores", {"threads": "prefer"}),
        ({"pcpu": 4}, {"emulator": "isolate"}, "pcpu and an emulator", {"emulator": "share"}),
    ],
)
def test_a_remedy_loosens_one_rule(make_world, plan, resources, numa, rule_named, change):
    hosts = {"h": machine(node(0, cores=2, memory_mb=4096), node(1, cores=1))}
    found = plan(make_world(hosts), resources=resources, numa=numa)
    assert found["reason"] == "never_fits"
    assert found["rejected"][0]["rule"].startswith(rule_named)
    assert {"numa": change} in changes(found)


def test_likely_mistakes_are_warned_of(make_world, plan):
    world = make_world({"h": machine(node(0, cores=2), devices=[gpu("a", model="T4")])})
    misspelt = {"gpu": {"constraints": [rule("modle", "T4")]}}
    found = plan(world, resources={"pcpu": 1, "gpu": 1}, devices=misspelt)
    assert found["warnings"] == [
        "No device has the attribute modle; the nearest is model",
        "Without numa, pcpu is only counted: no thread is chosen for it",
    ]
    assert changes(found) == [{"devices": {"gpu": {"constraints": []}}}]


def test_too_many_sets_of_nodes_are_refused_before_any_is_tried(make_world, plan):
    wide = machine(*(node(i, vcpu=4) for i in range(64)), devices=[gpu("a", 63)])
    vm = {"resources": {"vcpu": 32, "gpu": 1}, "devices": {"gpu": {"numa": "required"}}}
    assert plan(make_world({"h": wide}), **vm, numa={"nodes": 2})["reason"] == "never_fits"
    assert "too costly" in plan(make_world({"h": wide}), **vm, numa={"nodes": 32})["summary"]


def cores_of(count, siblings):
    cores = [[*range(core * siblings, (core + 1) * siblings)] for core in range(count)]
    return machine(node(0, vcpu=1000) | {"cores": cores})


@pytest.mark.parametrize(
    ("fields", "hosts", "resources", "numa"),
    [
        (cores_of(4096, 1), 1, {"pcpu": 1}, {}),
        (cores_of(2, 2048), 1, {"pcpu": 1}, {"threads": "isolate"}),
        (machine(*(node(n, vcpu=1000) for n in range(64))), 1, {"vcpu": 64}, {"nodes": 64}),
        (machine(devices=[gpu(f"d{n}") for n in range(1024)]), 1, {"gpu": 0.001}, None),
        (cores_of(4096, 1), 200, {"vcpu": 1}, None),
    ],
    ids=["cores", "siblings", "nodes", "devices", "accounts"],
)
def test_the_budget_pays_for_wide_hosts(make_world, plan, fields, hosts, resources, numa):
    world, ids = make_world({f"h{n}": fields for n in range(hosts)}), [*map(str, range(200))]
    assert plan(world, resources=resources, numa=numa)["host"]
    summary = plan(world, instance_ids=ids, resources=resources, numa=numa)["summary"]
    assert "too costly" in summary and "threads and devices" in summary


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"resources": {"vcpu": 4}}, (4, True, "vcpu")),
        ({"resources": {"vcpu": 4}, "numa": {}}, (3, True, "NUMA nodes")),
        ({"resources": {"vcpu": 6}, "numa": {"nodes": 2}}, (2, True, "NUMA nodes")),
        ({"resources": {"gpu": 0.4}}, (4, True, "gpu devices")),
    ],
)
def test_capacity_counts_by_node_and_device(make_world, fields, count):
    nodes = node(0, vcpu=9), node(1, vcpu=7), node(2, vcpu=2)
    world = make_world({"h": machine(*nodes, devices=[gpu("a"), gpu("b")])})
    assert capacity(Request(instance_ids=["vm"], **fields), world).total == count


def test_what_adoptions_hold_twice_is_a_breach(make_world):
    hosts = {"h": machine(node(0, cores=2), devices=[gpu("a"), gpu("b")])}
    world = make_world(hosts, dict.fromkeys("xy", running("h", on_node(0, [0]), a=0.6)))
    assert [how for _, how in overfull(world.fleet)] == [
        "is overfull: 1.2 of 1 device a",
        "is overfull: 2 of 1 thread 0",
    ]


@pytest.mark.parametrize(
    ("record", "fields", "complaint"),
    [
        (Host, machine(node(0), node(0)), "names the node 0 twice"),
        (Host, machine(node(0, cores=1), node(1) | {"cores": [[50]]}), "the thread 50 twice"),
        (Host, machine(node(0, disk_gb=1)), "a node has only vcpu, pcpu, memory_mb"),
        (Host, machine(node(0, memory_mb=1, pages={"2048": 1})), "pages come to 2 MiB"),
        (Host, machine(node(0), devices=[gpu("a", 1)]), "a is on node 1, which is unknown"),
        (Host, {"inventory": {"gpu": 2}, "devices": [gpu("a")]}, "number of such devices, 1"),
        (Request, {"resources": {"vcpu": 3}, "numa": {"nodes": 2}}, "do not split evenly"),
        (Request, {"resources": {"pcpu": 0.5}, "numa": {}}, "whole threads"),
        (Request, {"resources": {"vcpu": 1}, "numa": {"threads": "isolate"}}, "only with the"),
        (Request, {"resources": {"memory_mb": 3}, "numa": {"page_kb": 2048}}, "not whole pages"),
        (Request, {"resources": {"memory_mb": 2}, "numa": {"page_kb": "2MB"}}, "size in KiB"),
        (Request, {"resources": {"vcpu": 1}, "devices": {"gpu": {}}}, "how much gpu"),
        (Request, {"resources": {"gpu": 1.5}, "devices": {"gpu": {}}}, "whole devices or under 1"),
        (Request, {"action": "move", "numa": {}}, "cannot change in a move"),
        (Adoption, running("h", a=1) | {"resources": {}}, "hold 1 gpu, and resources only 0"),
    ],
)
def test_an_impossible_record_says_why(record, fields, complaint):
    own = {Host: {"name": "h"}, Request: {"instance_ids": ["vm"]}, Adoption: {}}[record]
    with pytest.raises(ValidationError, match=complaint):
        record.model_validate(own | fields)
