"""Which nodes, threads, pages and devices a VM gets."""

import pytest

from tests.support.hardware import devices_of, gpu, machine, node, nodes_of, on_node, running
from tests.support.shorthand import rule

PAGES = {"2048": 2048, "1048576": 2}


def test_a_vm_gets_its_threads_pages_and_share_on_one_node(make_world, plan):
    second = node(1, vcpu=8, memory_mb=65536, pages={"2048": 4096}) | {
        "cores": [[16, 48], [17, 49]]
    }
    host = machine(node(0, vcpu=16, memory_mb=65536), second, devices=[gpu("3b", 1, model="T4")])
    found = plan(
        make_world({"h1": host}),
        resources={"pcpu": 2, "memory_mb": 4096, "gpu": 0.25},
        numa={"page_kb": 2048, "threads": "require", "emulator": "isolate"},
        devices={"gpu": {"constraints": [rule("model", "T4")], "numa": "required"}},
    )
    [selection] = found["selections"]
    assert selection["devices"] == [{"id": "3b", "kind": "gpu", "amount": 0.25}]
    assert selection["numa"] == [
        {
            "node": 1,
            "resources": {"pcpu": 2, "memory_mb": 4096},
            "cpus": [16, 48],
            "emulator_cpus": [17],
            "idle_cpus": [],
            "page_kb": 2048,
        }
    ]


def test_a_host_with_the_total_but_no_node_for_it_is_passed_over(make_world, plan):
    hosts = {
        "h1": machine(node(0, vcpu=4), node(1, vcpu=4)),
        "h2": machine(node(0, vcpu=6), node(1)),
    }
    world = make_world(hosts | {"plain": {"inventory": {"vcpu": 64}}})
    assert plan(world, resources={"vcpu": 6}, numa={})["host"] == "h2"
    assert plan(world, resources={"vcpu": 8}, numa={"nodes": 2})["host"] == "h1"
    assert plan(world, resources={"vcpu": 6})["host"] == "plain"


@pytest.mark.parametrize(("strategy", "chosen"), [("spread", 1), ("pack", 0)])
def test_the_strategy_holds_among_nodes(make_world, plan, strategy, chosen):
    hosts = {"h": machine(node(0, vcpu=8), node(1, vcpu=8))}
    world = make_world(hosts, {"old": running("h", on_node(0, vcpu=2))})
    assert nodes_of(plan(world, numa={}, strategy=strategy)["selections"][0]) == [chosen]


@pytest.mark.parametrize(
    ("count", "threads", "cpus", "idle"),
    [
        (1, "prefer", [50], []),
        (3, "prefer", [1, 51, 50], []),
        (5, "prefer", [1, 51, 2, 52, 50], []),
        (3, "require", [1, 51, 2], []),
        (5, "require", None, None),
        (2, "isolate", [1, 2], [51, 52]),
        (3, "isolate", None, None),
    ],
)
def test_thread_policies(make_world, plan, count, threads, cpus, idle):
    world = make_world({"h": machine(node(0, cores=3))}, {"old": running("h", on_node(0, [0]))})
    found = plan(world, resources={"pcpu": count}, numa={"threads": threads})
    held = found["selections"][0]["numa"][0] if found["host"] else {}
    assert (held.get("cpus"), held.get("idle_cpus")) == (cpus, idle)


def test_a_node_that_names_no_threads_only_counts_them(make_world, plan):
    world = make_world({"h": machine(node(0, pcpu=4), node(1, pcpu=5))})
    [selection] = plan(world, resources={"pcpu": 4}, numa={"emulator": "isolate"})["selections"]
    assert [(each["node"], each["cpus"]) for each in selection["numa"]] == [(1, [])]


@pytest.mark.parametrize(
    ("memory", "page_kb", "size"),
    [
        (2048, "large", 1048576),
        (1536, "large", 2048),
        (4096, "large", 2048),
        (5120, "large", "refused"),
        (5120, "any", None),
        (3072, 1048576, "refused"),
        (10240, None, None),
        (10241, None, "refused"),
    ],
)
def test_page_sizes(make_world, plan, memory, page_kb, size):
    world = make_world({"h": machine(node(0, memory_mb=16384, pages=PAGES))})
    numa = {"page_kb": page_kb} if page_kb else {}
    found = plan(world, resources={"memory_mb": memory}, numa=numa)
    assert (found["selections"][0]["numa"][0]["page_kb"] if found["host"] else "refused") == size


def test_a_plain_vm_cannot_have_the_memory_of_huge_pages(make_world, plan):
    paged = running("h", on_node(0, memory_mb=1024, page_kb=2048))
    world = make_world({"h": machine(node(0, memory_mb=16384, pages=PAGES))}, {"old": paged})
    assert plan(world, resources={"memory_mb": 10240})["host"] == "h"
    assert plan(world, resources={"memory_mb": 10241})["reason"] == "never_fits"


def test_a_device_is_chosen_by_its_own_attributes(make_world, plan):
    hosts = {"h": machine(devices=[gpu("a", model="A"), gpu("b", model="B")])}
    model_a = {"resources": {"gpu": 1}, "devices": {"gpu": {"constraints": [rule("model", "A")]}}}
    assert devices_of(plan(make_world(hosts), resources={"gpu": 2})["selections"][0]) == ["a", "b"]
    assert devices_of(plan(make_world(hosts), **model_a)["selections"][0]) == ["a"]
    assert plan(make_world(hosts, {"old": running("h", a=1)}), **model_a)["reason"] == "no_capacity"


def test_a_share_goes_to_the_fullest_shareable_device_that_has_it(make_world, plan):
    devices = [gpu("whole", shareable=False), gpu("a"), gpu("b"), gpu("c")]
    world = make_world({"h": machine(devices=devices)}, {"old": running("h", b=0.5, c=0.8)})
    taken = [plan(world, resources={"gpu": n})["selections"][0] for n in (0.2, 0.3, 0.6, 2)]
    assert [*map(devices_of, taken)] == [["c"], ["b"], ["a"], ["whole", "a"]]
    assert plan(world, resources={"gpu": 1.5})["reason"] == "never_fits"


def test_a_plain_amount_serves_only_requests_that_say_nothing_of_devices(make_world, plan):
    hosts = {"plain": {"inventory": {"gpu": 4}}, "named": machine(devices=[gpu("a")])}
    assert plan(make_world(hosts), resources={"gpu": 1.5})["host"] == "plain"
    assert plan(make_world(hosts), resources={"gpu": 1}, devices={"gpu": {}})["host"] == "named"


def test_a_preferred_device_is_near_where_any_host_allows_it(make_world, plan):
    def host(on):
        return machine(node(0, vcpu=2), node(1, vcpu=8), node(2, vcpu=4), devices=[gpu("a", on)])

    vm = {"resources": {"vcpu": 4, "gpu": 1}, "numa": {}}
    [near] = plan(make_world({"far": host(0), "near": host(2)}), **vm)["selections"]
    assert (near["host"], nodes_of(near)) == ("near", [2])
    only_far = make_world({"far": host(0)})
    assert plan(only_far, **vm)["host"] == "far"
    assert plan(only_far, **vm, devices={"gpu": {"numa": "required"}})["reason"] == "never_fits"


def test_a_vm_without_devices_keeps_off_the_node_that_has_them(make_world, plan):
    world = make_world({"h": machine(node(0, vcpu=16), node(1, vcpu=8), devices=[gpu("a", 0)])})
    assert nodes_of(plan(world, numa={})["selections"][0]) == [1]


def test_vms_that_move_together_try_other_nodes_of_a_host(make_world, plan):
    hosts = {"from": machine(node(0, vcpu=16)), "to": machine(node(0, vcpu=6), node(1, vcpu=4))}
    vms = {name: running("from", on_node(0, vcpu=n)) for name, n in (("a", 4), ("b", 6))}
    found = plan(make_world(hosts, vms), instance_ids=["a", "b"], action="move")
    assert [*map(nodes_of, found["selections"])] == [[1], [0]]


def test_a_vm_adopted_with_uneven_nodes_can_move(make_world, plan):
    hosts = dict.fromkeys(("from", "to"), machine(node(0, cores=2), node(1, cores=2)))
    vm = running("from", on_node(0, [0]), on_node(1, [100, 101, 150, 151]))
    [moved] = plan(make_world(hosts, {"vm": vm}), action="move")["selections"]
    assert [len(each["cpus"]) for each in moved["numa"]] == [3, 2]
