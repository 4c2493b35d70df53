"""`least-waste` keeps room in the shapes that the cell's VMs have."""

import random
from collections import Counter

import pytest

from conductor.service.planning import plan as dry_run
from scheduler_worker.contract import Request
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.rules.waste.sample import MOST_WEIGHED
from scheduler_worker.engine.state.mix import MOST_KINDS, Mix, kind_of
from tests.support.hardware import (
    gpu,
    machine,
    node,
    nodes_of,
    on_node,
    random_machine,
    random_vm,
    running,
)
from tests.support.shorthand import rule

LEAST = {"strategy": "least-waste"}


def sized(**inventory):
    return {"inventory": inventory}


@pytest.fixture
def running_fours(make_world):
    """These hosts, in a cell whose one VM has 4 vCPUs and fills a host of its own."""
    vms = {"old": {"host": "full", "resources": {"vcpu": 4}}}
    return lambda hosts: make_world(hosts | {"full": sized(vcpu=4)}, vms)


def test_it_leaves_whole_the_hole_that_pack_would_spoil_and_says_so(running_fours, plan):
    world = running_fours({"exact": sized(vcpu=4), "spare": sized(vcpu=5), "twin": sized(vcpu=4)})
    assert plan(world, strategy="pack")["host"] == "exact"
    found = dry_run(Request(instance_ids=["vm"], resources={"vcpu": 1}, **LEAST), world)
    [choice] = found["choices"]
    assert [each["host"] for each in choice["best"]] == ["spare", "exact", "twin"]
    assert choice["spared"] == {
        "text": "It spares room for VMs of vcpu 4, of which the cell runs 1: "
        "they lose room for 0.25 here, and for 0.75 on the average host",
        "resources": {"vcpu": 4},
        "numa_nodes": 0,
        "vms": 1,
        "room_lost": 0.25,
        "mean_room_lost": 0.75,
    }


def test_it_packs_in_an_empty_cell_and_where_the_waste_is_equal(make_world, running_fours, plan):
    hosts = {"large": sized(vcpu=16), "small": sized(vcpu=8)}
    assert plan(make_world(hosts), **LEAST)["host"] == "small"
    assert plan(running_fours(hosts), **LEAST)["host"] == "small"


def test_it_chooses_the_node_too(make_world, plan):
    hosts = {"h": machine(node(0, vcpu=4), node(1, vcpu=5)), "full": machine(node(0, vcpu=4))}
    world = make_world(hosts, {"old": running("full", on_node(0, vcpu=4))})
    assert nodes_of(plan(world, numa={}, strategy="pack")["selections"][0]) == [0]
    assert nodes_of(plan(world, numa={}, **LEAST)["selections"][0]) == [1]


def test_it_keeps_a_pair_of_nodes_for_vms_that_need_two(make_world, plan):
    pair = machine(node(0, vcpu=4), node(1, vcpu=4))
    hosts = {"full": pair, "pair": pair, "uneven": machine(node(0, vcpu=12), node(1, vcpu=2))}
    world = make_world(hosts, {"old": running("full", on_node(0, vcpu=4), on_node(1, vcpu=4))})
    assert plan(world, numa={}, strategy="pack")["host"] == "pair"
    assert plan(world, numa={}, **LEAST)["host"] == "uneven"


def test_it_does_not_strand_gpus_for_want_of_cpus(make_world, plan):
    hosts = {
        name: sized(vcpu=vcpu) | {"devices": [gpu("a"), gpu("b")]}
        for name, vcpu in {"full": 4, "lean": 8, "rich": 16}.items()
    }
    old = running("full", a=1) | {"resources": {"vcpu": 4, "gpu": 1}}
    world = make_world(hosts, {"old": old})
    assert plan(world, resources={"vcpu": 6}, strategy="pack")["host"] == "lean"
    assert plan(world, resources={"vcpu": 6}, **LEAST)["host"] == "rich"


def test_a_share_goes_where_it_breaks_no_whole_gpu(make_world, plan):
    hosts = {"begun": [gpu(name) for name in "abcd"], "fresh": [gpu("a")]}
    vms = {"whole": running("begun", a=1), "part": running("begun", b=0.25)}
    world = make_world({name: {"devices": each} for name, each in hosts.items()}, vms)
    assert plan(world, resources={"gpu": 0.75}, strategy="pack")["host"] == "fresh"
    [selection] = plan(world, resources={"gpu": 0.75}, **LEAST)["selections"]
    assert (selection["host"], selection["devices"][0]["id"]) == ("begun", "b")


def test_among_many_hosts_it_weighs_those_that_the_earlier_weighers_left(running_fours, plan):
    hosts = {f"h{n}": sized(vcpu=(4000 + n) / 1000) for n in range(4 * MOST_WEIGHED)}
    hosts |= {"exact": sized(vcpu=4.9), "spare": sized(vcpu=5), "vast": sized(vcpu=99)}
    wish = rule("host", ["exact", "spare"], "in") | {"weight": 1}
    assert plan(running_fours(hosts), preferences=[wish], **LEAST)["host"] == "spare"


def test_a_request_too_large_to_weigh_is_packed_and_not_refused(running_fours, plan):
    world = running_fours({f"h{n:03}": sized(vcpu=8) for n in range(200)})
    names = [f"vm{n}" for n in range(1000)]
    selections = plan(world, instance_ids=names, **LEAST)["selections"]
    assert len({each["host"] for each in selections}) == 125


def test_scores_depend_on_what_is_placed_and_not_on_how_it_came_there(make_world, plan):
    chance = random.Random(0)
    model = machine(node(0, vcpu=8), node(1, vcpu=8), devices=[gpu("a", 0), gpu("b", 1)])
    hosts = {f"h{n}": model for n in range(5)} | {"plain": sized(vcpu=16, gpu=2)}
    world = make_world(hosts)
    for number in range(40):
        size = {"vcpu": chance.choice([2, 4]), "gpu": chance.choice([0, 0.25, 0.5, 1])}
        fields = {"resources": size, "numa": chance.choice([None, {}, {"nodes": 2}])} | LEAST
        fresh = make_world(hosts)
        for name, allocation in world.instances.items():
            fresh.set(name, allocation)
        warm, cold = plan(world, **fields), plan(fresh, **fields)
        assert (warm["scores"], warm.get("selections")) == (cold["scores"], cold.get("selections"))
        Planner(world).plan(Request(instance_ids=[f"vm{number}"], **fields))
        if number % 3 == 2:
            world.set(chance.choice([*world.instances]), None)
    assert len(world.instances) > 10


def test_the_mix_follows_changes_and_their_undoing_and_gives_only_the_commonest(make_world):
    sizes = [*range(1, MOST_KINDS + 10), 1, 1, 2]
    vms = {f"vm{n}": {"host": "h", "resources": {"vcpu": size}} for n, size in enumerate(sizes)}
    world = make_world({"h": sized(vcpu=9999)}, vms)
    before = world.mix.commonest()
    assert (len(before), before["0/0/vcpu/1000"], before["0/0/vcpu/2000"]) == (MOST_KINDS, 3, 2)
    assert Mix(lambda: Counter(map(kind_of, world.instances.values()))).commonest() == before
    with world.trial():
        world.set("vm0", None)
        assert world.mix.commonest()["0/0/vcpu/1000"] == 2
    assert world.mix.commonest() == before


def test_the_commonest_kinds_are_right_after_each_vm_that_comes_or_goes(make_world):
    sizes = range(1, 2 * MOST_KINDS)
    vms = {f"vm{size}": {"host": "h", "resources": {"vcpu": size}} for size in sizes}
    kinds = [*make_world({"h": sized(vcpu=9999)}, vms).instances.values()]
    chance, mix, counts = random.Random(0), Mix(), Counter()
    for vm in chance.choices(kinds, k=1000):
        sign = chance.choice([1, 1, -1]) if counts[kind_of(vm)] else 1
        mix.add(vm, sign)
        counts[kind_of(vm)] += sign
        ranked = sorted((count, kind) for kind, count in (+counts).items())[-MOST_KINDS:]
        assert [*mix.commonest().items()] == sorted((kind, count) for count, kind in ranked)


@pytest.mark.parametrize(
    ("free", "lost"), [((8, 12), 0), ((8, 8), 0.25), ((8, 8, 0), 0.25), ((8, 8, 8), 0.12)]
)
def test_vms_of_two_nodes_have_room_only_as_far_as_the_lesser_nodes_go(make_world, free, lost):
    def with_free(*amounts):
        return machine(*(node(n, vcpu=amount) for n, amount in enumerate(amounts)))

    hosts = {"full": with_free(4, 4), "exact": with_free(4, 4), "h": with_free(*free)}
    world = make_world(hosts, {"old": running("full", on_node(0, vcpu=4), on_node(1, vcpu=4))})
    found = dry_run(Request(instance_ids=["vm"], resources={"vcpu": 1}, numa={}, **LEAST), world)
    [choice] = found["choices"]
    assert (choice["best"][0]["host"], choice["spared"]["room_lost"]) == ("h", lost)


@pytest.mark.parametrize("seed", range(4))
def test_what_is_kept_between_decisions_follows_any_hardware(make_world, plan, seed):
    chance = random.Random(seed)
    models = [random_machine(chance) for _ in range(4)]
    world = make_world(hosts := {f"h{n:02}": models[n % 4] for n in range(12)})
    vms, placed = [random_vm(chance) for _ in range(6)], 0
    for number in range(60):
        resources, rules = chance.choice(vms)
        fields = {"resources": resources} | rules | LEAST
        fresh = make_world(hosts)
        for name, allocation in world.instances.items():
            fresh.set(name, allocation)
        warm, cold = plan(world, **fields), plan(fresh, **fields)
        assert (warm["scores"], warm.get("selections")) == (cold["scores"], cold.get("selections"))
        placed += len(Planner(world).plan(Request(instance_ids=[f"vm{number}"], **fields)).choices)
        if number % 3 == 2 and world.instances:
            world.set(chance.choice([*world.instances]), None)
    assert placed > 10
